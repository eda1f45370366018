"""Other people's sparse tasks, set up as a user would, for the benchmark's suite ``field``.

Each function makes an ordinary Gymnasium environment, so nothing here gets a task's defaults.
"""

import copy
import importlib
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from minigrid.core.actions import Actions

from shaping.utils.errors import require_extra

Env = gym.Env[Any, Any]


class Success(gym.Wrapper[Any, Any, Any, Any]):
    """Reports success once a step has earned a positive reward, and may end the episode there."""

    def __init__(self, env: Env, ends: bool = False) -> None:
        super().__init__(env)
        self._ends, self._paid = ends, False

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._paid = False
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._paid |= float(reward) > 0
        terminated |= self._ends and self._paid
        return obs, reward, terminated, truncated, info | {"is_success": self._paid}


class NoisyTV(gym.Wrapper[Any, Any, Any, Any]):
    """Adds a screen to a Dict observation. One action shows new static (Burda et al., 2019)."""

    def __init__(self, env: Env, remote: int) -> None:
        super().__init__(env)
        self._remote, self._screen = remote, np.zeros(16, np.float32)
        parts: Any = env.observation_space
        self.observation_space = spaces.Dict(parts.spaces | {"tv": spaces.Box(0, 1, (16,))})

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return obs | {"tv": self._switched()}, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        screen = self._switched() if action == self._remote else self._screen
        return obs | {"tv": screen}, reward, terminated, truncated, info

    def _switched(self) -> np.ndarray:
        self._screen = self.np_random.random(16, np.float32)
        return self._screen


def with_success(id: str) -> Env:
    return Success(gym.make(id))


def point_maze(size: str) -> Env:
    """One of gymnasium-robotics' mazes, from one corner to the opposite one."""
    name = f"PointMaze_{size}-v3"
    _import("gymnasium_robotics")
    cells = copy.deepcopy(gym.spec(name).kwargs["maze_map"])
    cells[1][1], cells[-2][-2] = "r", "g"
    return gym.make(name, maze_map=cells, continuing_task=False)


def minigrid_with_tv(id: str) -> Env:
    """The remote control is the action ``done``, which has no other effect."""
    env = gym.make(id)
    symbols = spaces.MultiDiscrete(np.broadcast_to([11, 6, 3], (7, 7, 3)), np.uint8)
    env = gym.wrappers.TransformObservation(
        env, lambda obs: {"image": obs["image"]}, spaces.Dict(image=symbols)
    )
    return Success(NoisyTV(env, Actions.done))


def atari(game: str) -> Env:
    """An Atari game until its first points, as the last four grey frames of 42 x 40 pixels."""
    _import("ale_py")
    env = gym.make(f"ALE/{game}-v5", obs_type="grayscale", max_episode_steps=500)
    small = spaces.Box(0, 255, (42, 40), np.uint8)
    env = gym.wrappers.TransformObservation(env, _shrunk, small)
    return Success(gym.wrappers.FrameStackObservation(env, 4), ends=True)


def _shrunk(frame: np.ndarray) -> np.ndarray:
    columns = frame.reshape(42, 5, 160).sum(axis=1, dtype=np.uint16)
    return np.asarray(sum(columns[:, i::4] for i in range(4)) // 20, np.uint8)


def _import(module: str) -> None:
    require_extra("field", module)
    importlib.import_module(module)
