"""A compiled environment behind Gymnasium's interface."""

from typing import Any

import gymnasium as gym

from shaping.core.jax_env import JaxEnv
from shaping.runtime.env_batch import JaxBatch


class OnHost(gym.Env[Any, Any]):
    def __init__(self, env: JaxEnv) -> None:
        self._batch = JaxBatch(env, 1)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        ((obs, info),) = self._batch.reset([int(self.np_random.integers(2**63))])
        return obs, dict(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._batch.step([action])
        self._batch.restart(step.ended)  # a JaxEnv is never stepped past the end of an episode
        ((obs, info),), (reward,), (terminated,), (truncated,) = step
        return obs, reward, terminated, truncated, dict(info)
