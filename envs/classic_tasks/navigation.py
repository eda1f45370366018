"""A field in which only the instruction, such as "go four steps west, then two north", leads on."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envs.task import Task
from shaping.core.words import MISSION, Vocabulary

ID = "Navigation-v0"
SHORTEST, LONGEST, RADIUS, STEPS = 2, 6, 9, 40
_MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
_WAYS = (("west", "left"), ("east", "right"), ("north", "up"), ("south", "down"))
_VERBS = ("go", "walk", "move")
_NUMBERS = ("two", "three", "four", "five", "six")
_WORDS = (*_VERBS, *_NUMBERS, *(name for names in _WAYS for name in names), "steps", "then")


class Navigation(gym.Env[Any, Any]):
    """The agent starts in the middle and sees its position. The goal, two legs away, gives 1."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        text = spaces.Text(60, charset="abcdefghijklmnopqrstuvwxyz, ")
        place = spaces.MultiDiscrete([2 * RADIUS + 1] * 2)
        self.observation_space = spaces.Dict({MISSION: text, "position": place})
        self.action_space = spaces.Discrete(len(_MOVES))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        draw = self.np_random.integers
        first, self._position = draw(4), (RADIUS, RADIUS)
        self._ways = first, (first ^ 2) ^ draw(2)  # the second leg is at a right angle
        lengths = draw(SHORTEST, LONGEST + 1, 2)
        self._goal = tuple((RADIUS + lengths @ np.take(_MOVES, self._ways, axis=0)).tolist())
        legs = [
            f"{_NUMBERS[length - SHORTEST]} steps {_WAYS[way][draw(2)]}"
            for way, length in zip(self._ways, lengths, strict=True)
        ]
        self._mission = f"{_VERBS[draw(len(_VERBS))]} {legs[0]}, then {legs[1]}"
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (x, y), (dx, dy) = self._position, _MOVES[action]
        self._position = min(max(x + dx, 0), 2 * RADIUS), min(max(y + dy, 0), 2 * RADIUS)
        obs, info = self._observe()
        return obs, float(info["is_success"]), info["is_success"], False, info

    def render(self) -> Any:
        size = 2 * RADIUS + 1
        field = np.full((size, size, 3), 245, np.uint8)
        field[np.indices((size, size)).sum(axis=0) % 2 == 0] = 230
        field[self._goal[::-1]], field[self._position[::-1]] = (0, 158, 115), (213, 94, 0)
        return field.repeat(20, axis=0).repeat(20, axis=1)

    def advise(self, last_action: int | None) -> int:
        """Return a move towards the goal, along the first leg's axis if one is left there."""
        offset = np.subtract(self._goal, self._position)
        moves = [way ^ back for way in self._ways for back in (0, 1)]
        return next(int(move) for move in moves if offset @ _MOVES[move] > 0)

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        info = {"is_success": self._position == self._goal, "grid_cell": self._position}
        return {MISSION: self._mission, "position": np.array(self._position)}, info


gym.register(ID, f"{__name__}:Navigation", max_episode_steps=STEPS)


def task(construct: Callable[..., gym.Env[Any, Any]], kwargs: Mapping[str, Any]) -> Task:
    plain = Task.advised(lambda **more: construct(**kwargs, **more))
    return plain.with_mission(Vocabulary(_WORDS, 8))
