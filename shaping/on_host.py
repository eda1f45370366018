"""Compiled environments, stepped from the host."""

from typing import Any

import gymnasium as gym
import jax
import numpy as np

from shaping.checked_env import checked
from shaping.contract import Array, Tree
from shaping.features import Choice
from shaping.jax_env import JaxEnv
from shaping.spaces import default_encoding


class OnHost(gym.Env[Any, Any]):
    """A ``JaxEnv`` as a Gymnasium environment, with one compiled call a step."""

    def __init__(self, env: JaxEnv) -> None:
        self._env = env = checked(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._encode = default_encoding(self.observation_space).encode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, seen = _reset(self._env, self._draw_seed())
        return self._on_host(*seen)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state, outcome, seen = _step(self._env, self._draw_seed(), self._state, action)
        (obs, info), (reward, terminated, truncated) = self._on_host(*seen), outcome
        return obs, float(reward), bool(terminated), bool(truncated), info

    def _draw_seed(self) -> np.uint32:
        return self.np_random.integers(2**32, dtype=np.uint32)

    def _on_host(self, obs: Tree, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        def plain(value: Any) -> Any:
            return value.options[value.index] if isinstance(value, Choice) else np.array(value)[()]

        info = jax.tree.map(plain, info, is_leaf=lambda value: isinstance(value, Choice))
        return jax.tree.map(lambda batch: batch[0], self._encode([obs])), info


@jax.jit
def _reset(env: JaxEnv, seed: Array) -> Any:
    state = env.reset(jax.random.key(seed))
    return state, env.observe(state)


@jax.jit
def _step(env: JaxEnv, seed: Array, state: Tree, action: Any) -> Any:
    state, *outcome = env.step(jax.random.key(seed), state, action)
    return state, outcome, env.observe(state)
