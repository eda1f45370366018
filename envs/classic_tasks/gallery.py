"""A wall of pictures, at which the agent must find the one that its instruction describes."""

import functools
import itertools
import string
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from shaping.core.words import MISSION

ID = "Gallery-v0"
PICTURES, STEPS, SIDE = 5, 8, 64
STAY, WALK = range(2)
# The last three colours and the last three shapes are named only by the unseen instructions.
COLOURS = ("red", "green", "yellow", "black", "pink", "brown", "blue", "orange", "purple")
SHAPES = ("circle", "square", "cross", "ring", "arrow", "triangle", "star", "heart")
USUAL = tuple(itertools.product(COLOURS[:-3], SHAPES[:-3]))
UNSEEN = tuple(itertools.product(COLOURS[-3:], SHAPES[-3:]))
_ALL = tuple(itertools.product(COLOURS, SHAPES))


class Gallery(gym.Env[Any, Any]):
    """The agent sees the picture in front of it, and may walk on to the next, but never back.

    It earns 1 if it stands at the right one when the episode ends.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 2}  # type: ignore[misc]

    def __init__(self, unseen: bool = False, render_mode: str | None = None) -> None:
        self.render_mode, self._goals = render_mode, UNSEEN if unseen else USUAL
        text = spaces.Text(40, charset=string.ascii_lowercase + " ")
        image = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.observation_space = spaces.Dict({MISSION: text, "image": image})
        self.action_space = spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._goal = self._goals[self.np_random.integers(len(self._goals))]
        others = [_ALL[i] for i in self.np_random.permutation(len(_ALL)) if _ALL[i] != self._goal]
        wall = others[: PICTURES - 1]
        wall.insert(self.np_random.integers(PICTURES), self._goal)
        self._wall, self._place, self._steps = [None, *wall, None], 0, 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._place, self._steps = min(self._place + int(action), PICTURES + 1), self._steps + 1
        success = self._steps == STEPS and self._wall[self._place] == self._goal
        return self._observe(), float(success), self._steps == STEPS, False, {"is_success": success}

    def render(self) -> Any:
        return picture(self._wall[self._place]).copy()

    def advise(self, last_action: int | None) -> int:
        return STAY if self._wall[self._place] == self._goal else WALK

    def _observe(self) -> dict[str, Any]:
        colour, shape = self._goal
        article = "an" if colour[0] in "aeiou" else "a"
        return {MISSION: f"{article} {colour} {shape}", "image": self.render()}


@functools.cache
def picture(subject: tuple[str, str] | None) -> np.ndarray:
    canvas = Image.new("RGB", (4 * SIDE, 4 * SIDE), "white")  # drawn large, for smooth edges
    if subject:
        draw, (colour, shape) = ImageDraw.Draw(canvas), subject
        corners = SIDE * (2 + 2j + 1.6 * _outline(shape))
        draw.polygon([(z.real, z.imag) for z in corners], colour)
        if shape == "ring":
            draw.ellipse((0.9 * SIDE, 0.9 * SIDE, 3.1 * SIDE, 3.1 * SIDE), "white")
    return np.asarray(canvas.reduce(4))


def _outline(shape: str) -> np.ndarray:
    """Return corners as complex numbers, whose imaginary parts point down."""

    def around(count: int) -> np.ndarray:
        return -1j * np.exp(2j * np.pi * np.arange(count) / count)

    t = np.linspace(0, 2 * np.pi, 60)
    lobes = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    half_arrow = np.array([-1 + 0.25j, 0.2 + 0.25j, 0.2 + 0.7j, 1])
    outlines = {
        "square": around(4) * (0.8 + 0.8j),
        "cross": np.outer(around(4), [0.3 - 0.3j, 1 - 0.3j, 1 + 0.3j]).ravel(),
        "arrow": np.r_[half_arrow, half_arrow[::-1].conj()],
        "triangle": 1.1 * around(3) + 0.25j,
        "star": around(10) * np.tile([1.1, 0.45], 5),
        "heart": np.sin(t) ** 3 - 1j * (lobes + 2.5) / 16,
    }
    return outlines.get(shape, around(60))


gym.register(ID, f"{__name__}:Gallery")
