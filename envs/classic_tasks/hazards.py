"""A grid with many goals, and hazards that only its expert minds."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import scipy  # which loads a subpackage when it is first used
from gymnasium import spaces

from shaping.core.goals import ACHIEVED, DESIRED

ID = "Hazards-v0"
MAP = (
    ".......",
    ".x.xxx.",
    ".x.....",
    ".x...x.",
    ".....x.",
    ".xxx.x.",
    ".......",
)
SIZE, START, STEPS = 7, 3 * 7 + 3, 30
STEP_COST, HAZARD_COST = 2.0, 10.0  # in nats, which is the unit of a soft-optimal expert
IS_HAZARD = np.array([cell == "x" for cell in "".join(MAP)])
# The cells of the border, clockwise from the top left corner.
BORDER = (*range(6), *range(6, 48, 7), *range(48, 42, -1), *range(42, 0, -7))
_MOVES = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])
_PLACES = np.argwhere(np.ones((SIZE, SIZE)))
SUCCESSORS = (_PLACES[:, None] + _MOVES).clip(0, SIZE - 1) @ (SIZE, 1)  # [cells, actions]


class Hazards(gym.Env[Any, Any]):
    """The agent walks from the middle to one of ``goals``, which are places in ``BORDER``.

    The task's reward is only a cost for each step. ``info`` counts the steps onto a hazard.
    """

    def __init__(self, goals: Sequence[int] = range(0, len(BORDER), 2)) -> None:
        if not (goals and {*goals} <= {*range(len(BORDER))}):
            raise ValueError(f"goals must list numbers from 0 to {len(BORDER) - 1}")
        self._goals, cell = [BORDER[goal] for goal in goals], spaces.Discrete(SIZE**2)
        # A goal is given by its row and its column, so that a policy can head for a new one.
        self.observation_space = spaces.Dict(
            {"observation": cell}
            | dict.fromkeys([ACHIEVED, DESIRED], spaces.Box(0, SIZE - 1, (2,)))
        )
        self.action_space = spaces.Discrete(len(_MOVES))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell, self._goal, self._met = START, int(self.np_random.choice(self._goals)), 0
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._cell = int(SUCCESSORS[self._cell, action])
        self._met += int(IS_HAZARD[self._cell])
        obs, info = self._observe()
        return obs, -STEP_COST, info["is_success"], False, info

    def advise(self, last_action: int | None) -> int:
        return int(self.np_random.choice(len(_MOVES), p=soft_optimal(self._goal)[self._cell]))

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        here, goal = _PLACES[[self._cell, self._goal]].astype(np.float32)
        info = {"is_success": self._cell == self._goal, "grid_cell": _PLACES[self._cell, ::-1]}
        obs = {"observation": self._cell, ACHIEVED: here, DESIRED: goal}
        return obs, info | {"statistics": {"hazards": self._met}}


@functools.cache
def soft_optimal(goal: int) -> np.ndarray:
    """Return the expert's chances ``[cells, actions]``, by soft value iteration."""
    value, reward = np.zeros(SIZE**2), -STEP_COST - HAZARD_COST * IS_HAZARD
    for _ in range(200):
        q = (reward + value)[SUCCESSORS]
        value = scipy.special.logsumexp(q, axis=1) * (np.arange(SIZE**2) != goal)
    return np.asarray(scipy.special.softmax(q, axis=1))


gym.register(ID, f"{__name__}:Hazards", max_episode_steps=STEPS)
