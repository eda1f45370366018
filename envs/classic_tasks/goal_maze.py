"""A point in rooms with doors, as a goal environment by gymnasium-robotics' convention."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import scipy  # which loads a subpackage when it is first used
from gymnasium import spaces

from shaping.core.goals import ACHIEVED, DESIRED
from shaping.utils.errors import choose

ID = "GoalMaze-v0"
STRIDE, RADIUS, STEPS = 0.5, 0.5, 100
EXPERT_SPEED = 0.5  # of the highest
# Digits are rooms, and those of opposite rooms add up to 5.
LAYOUTS = {
    "four_rooms": (
        "11111#22222",
        "11111#22222",
        "11111.22222",
        "11111#22222",
        "11111#22222",
        "#.####22222",
        "33333###.##",
        "33333#44444",
        "33333#44444",
        "33333.44444",
        "33333#44444",
    ),
    "two_rooms": ("1111#4444",) * 5 + ("1111.4444",) + ("1111#4444",),
}


class GoalMaze(gym.Env[Any, Any]):
    """The start and the goal are random. Each step costs 1, until one ends near the goal.

    With ``far``, they lie in opposite rooms. An action is a move, in rows and columns.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self, layout: str = "four_rooms", far: bool = False, render_mode: str | None = None
    ) -> None:
        self.render_mode, self._far = render_mode, far
        self._map = np.array([list(row) for row in LAYOUTS[choose("layout", layout, LAYOUTS)]])
        self._is_wall = np.pad(self._map == "#", (0, 1), constant_values=True)  # index -1 too
        self._cells = np.argwhere(self._map != "#")
        self._paths = scipy.sparse.csgraph.shortest_path(
            abs(self._cells[:, None] - self._cells).sum(axis=-1) == 1
        )
        place = spaces.Box(0, np.array(self._map.shape, np.float32), (2,))
        self.observation_space = spaces.Dict(
            dict.fromkeys(["observation", ACHIEVED, DESIRED], place)
        )
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        while True:
            cells = self.np_random.choice(self._cells, 2, replace=False)
            if not self._far or {*self._map[*cells.T]} in ({"1", "4"}, {"2", "3"}):
                break
        places = cells + self.np_random.uniform(0.1, 0.9, (2, 2))
        self._position, self._goal = places.astype(np.float32)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        for move in np.diag(STRIDE * np.clip(action, -1, 1)):  # one axis at a time, to slide
            moved = (self._position + move).astype(np.float32)
            if not self._is_wall[*np.floor(moved).astype(int)]:
                self._position = moved
        reward = float(self.compute_reward(self._position, self._goal, {}))
        return self._observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) <= RADIUS) - 1.0

    def render(self) -> Any:
        picture = np.where(self._map == "#", 60, 240).astype(np.uint8).repeat(32, 0).repeat(32, 1)
        picture = picture[..., None].repeat(3, axis=2)
        places = np.moveaxis(np.indices(picture.shape[:2]), 0, -1) / 32
        picture[np.linalg.norm(places - self._goal, axis=-1) < RADIUS] = 0, 158, 115
        picture[np.linalg.norm(places - self._position, axis=-1) < 0.2] = 213, 94, 0
        return picture

    def advise(self, last_action: Any) -> np.ndarray:
        """The expert is slow, and goes from the middle of one cell to that of the next."""
        here, goal = (self._cell_of(place) for place in (self._position, self._goal))
        onward = np.where(self._paths[here] == 1, self._paths[goal], np.inf).argmin()
        way = (self._goal if here == goal else self._cells[onward] + 0.5) - self._position
        return np.asarray(EXPERT_SPEED * way / max(*abs(way), 1e-6), np.float32)

    def _cell_of(self, place: np.ndarray) -> int:
        return int((self._cells == np.floor(place)).all(axis=1).argmax())

    def _observe(self) -> dict[str, np.ndarray]:
        seen = {"observation": self._position, ACHIEVED: self._position, DESIRED: self._goal}
        return {key: place.copy() for key, place in seen.items()}


gym.register(ID, f"{__name__}:GoalMaze", max_episode_steps=STEPS)
