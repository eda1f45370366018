"""Compiled environments, stepped from the host with one compiled call a step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from shaping.core.features import Choice
from shaping.core.jax_env import JaxEnv
from shaping.runtime.checked_env import checked
from shaping.runtime.observations import Raw
from shaping.utils.batching import select
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import is_text, leaves, rows


class BatchStep(NamedTuple):
    """One step of ``B`` environments.

    Attributes:
        successors: The true next observations, with their infos.
        starts: The first of each episode that began, because another ended.
    """

    successors: list[Raw]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    starts: dict[int, Raw]


class BatchOnHost:
    """``size`` copies of a ``JaxEnv``, each of which restarts at once when its episode ends."""

    def __init__(self, env: JaxEnv, size: int) -> None:
        self._env, self._size = jax.device_put(checked(env)), size
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._random = np.random.default_rng()

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]:
        if None not in seeds:
            self._random = np.random.default_rng(np.array(seeds))
        self._state, seen = _reset(self._env, self._draw_keys())
        return self._split(*seen)

    def step(self, actions: Any) -> BatchStep:
        actions = np.reshape(actions, (self._size, *(self.action_space.shape or ())))
        state, outcome, seen = _step(self._env, self._draw_keys(), self._state, actions)
        reward, terminated, truncated = map(np.array, outcome)
        self._state, starts, done = state, {}, terminated | truncated
        if done.any():
            self._state, first = _restart(self._env, self._draw_keys(), state, done)
            starts = {i: raw for i, raw in enumerate(self._split(*first)) if done[i]}
        return BatchStep(self._split(*seen), reward, terminated, truncated, starts)

    def _draw_keys(self) -> np.ndarray:
        return self._random.integers(2**32, size=(self._size, 2), dtype=np.uint32)

    def _split(self, obs: Tree, info: dict[str, Any]) -> list[Raw]:
        def listed(value: Any) -> Any:
            if isinstance(value, Choice):
                return [value.options[i] for i in np.asarray(value.index).tolist()]
            return np.asarray(value).tolist() if value.ndim == 1 else np.array(value)

        parts = leaves(self.observation_space)
        obs = jax.tree.map(
            lambda part, x: listed(x) if is_text(part) else np.array(x, part.dtype), parts, obs
        )
        info = jax.tree.map(listed, info, is_leaf=lambda value: isinstance(value, Choice))
        return list(zip(rows(obs, self._size), rows(info, self._size), strict=True))


class OnHost(gym.Env[Any, Any]):
    """A ``JaxEnv`` as a Gymnasium environment."""

    def __init__(self, env: JaxEnv) -> None:
        self._batch = BatchOnHost(env, 1)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        ((obs, info),) = self._batch.reset([int(self.np_random.integers(2**63))])
        return obs, dict(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        ((obs, info),), reward, terminated, truncated, _ = self._batch.step([action])
        return obs, reward.item(), terminated.item(), truncated.item(), dict(info)


def _keys(bits: Array) -> jax.Array:
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


@jax.jit
def _reset(env: JaxEnv, bits: Array) -> Any:
    state = jax.vmap(env.reset)(_keys(bits))
    return state, jax.vmap(env.observe)(state)


@jax.jit
def _restart(env: JaxEnv, bits: Array, state: Tree, done: Array) -> Any:
    fresh, seen = _reset(env, bits)
    return select(done, fresh, state), seen


@jax.jit
def _step(env: JaxEnv, bits: Array, state: Tree, actions: Array) -> Any:
    state, *outcome = jax.vmap(env.step)(_keys(bits), state, actions)
    return state, outcome, jax.vmap(env.observe)(state)
