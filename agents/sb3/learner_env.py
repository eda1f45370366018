"""An environment as stable-baselines3's algorithms need it."""

from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from shaping.utils.errors import ShapingError


def to_task(space: Space[Any], actions: np.ndarray) -> np.ndarray:
    """Turn a batch of the agent's actions, flat and counted from 0, into those of ``space``."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(actions.reshape(len(actions), *space.shape or ()) + space.start)
    return actions


class LearnerEnv(VecEnvWrapper):  # type: ignore[misc]
    """Counts choices from 0, and keeps what is not finite out of the normaliser and the replay."""

    def __init__(self, venv: Any) -> None:
        space = self.task_actions = venv.action_space
        if isinstance(space, spaces.Discrete):
            space = spaces.Discrete(int(space.n))
        elif isinstance(space, spaces.MultiDiscrete):
            space = spaces.MultiDiscrete(space.nvec.ravel())
        super().__init__(venv, action_space=space)

    def reset(self) -> Any:
        return _finite(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(to_task(self.task_actions, actions))

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        for i in np.flatnonzero(dones):
            _finite(infos[i].get("terminal_observation"))
        return _finite(obs), rewards, dones, infos


def _finite(obs: Any) -> Any:
    for part in jax.tree.leaves(obs):
        if part.dtype.kind == "f" and not np.isfinite(part).all():
            place = np.argwhere(~np.isfinite(part))[0]
            raise ShapingError(
                f"The environment's observation holds {part[tuple(place)]}, in entry {place[-1]}. "
                "Have the environment return finite numbers."
            )
    return obs
