"""MiniGrid and BabyAI, from the ``minigrid`` package."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envs.task import Task
from shaping.spaces import Encoding, default_encoding

CELL_SYMBOLS = (11, 6, 3)  # objects, colours and door states


def task(construct: Callable[[], gym.Env[Any, Any]]) -> Task:
    return Task(lambda: MiniGridFacts(construct()), encoding, offers={"key": "count_key"})


def encoding(space: Any) -> Encoding:
    """The view is a grid of symbols, though its space says pixels. The mission is left out."""
    view = spaces.MultiDiscrete(np.broadcast_to(CELL_SYMBOLS, space["image"].shape), np.uint8)
    return default_encoding(spaces.Dict(direction=space["direction"], image=view))


class MiniGridFacts(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds ``is_success``, and a ``count_key`` of the agent's position and what it carries.

    That key is privileged: the agent does not observe its position.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {**info, "count_key": self._count_key()}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        facts = {"count_key": self._count_key(), "is_success": terminated and float(reward) > 0}
        return obs, reward, terminated, truncated, info | facts

    def _count_key(self) -> tuple[Any, ...]:
        level: Any = self.unwrapped
        held = level.carrying and (level.carrying.type, level.carrying.color)
        return int(level.agent_pos[0]), int(level.agent_pos[1]), held
