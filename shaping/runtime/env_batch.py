"""One interface for stepping a batch of environments from the host, Gymnasium's or JAX's."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import jax
import numpy as np

from shaping.core.features import Choice
from shaping.core.jax_env import JaxEnv
from shaping.runtime.checked_env import checked
from shaping.runtime.observations import Raw, step_on_a_copy
from shaping.utils.batching import select
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import is_text, leaves, rows


class BatchStep(NamedTuple):
    """One step of each environment. ``successors`` are the true next observations and infos."""

    successors: list[Raw]
    reward: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]

    @property
    def ended(self) -> list[int]:
        return [
            i for i, terminated in enumerate(self.terminated) if terminated or self.truncated[i]
        ]

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terminated, truncated = np.array([self.terminated, self.truncated], bool)
        return np.array(self.reward, np.float32), terminated, truncated


class EnvBatch(Protocol):
    """``step`` resets nothing, so that the caller can read an episode's last step first."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]: ...

    def step(self, actions: Any) -> BatchStep: ...

    def restart(self, ended: list[int]) -> dict[int, Raw]:
        """Reset these environments, which may overwrite what their last step returned."""

    def close(self) -> None: ...


class GymnasiumBatch:
    """An ``EnvBatch`` that steps Gymnasium environments in turn."""

    def __init__(self, make: Callable[[], gym.Env[Any, Any]], size: int) -> None:
        self.envs = [make() for _ in range(size)]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]:
        return [env.reset(seed=seed) for env, seed in zip(self.envs, seeds, strict=True)]

    def step(self, actions: Any) -> BatchStep:
        if isinstance(actions, np.ndarray) and actions.ndim == 1:
            actions = actions.tolist()
        results = [step_on_a_copy(*pair) for pair in zip(self.envs, actions, strict=True)]
        obs, reward, terminated, truncated, info = zip(*results, strict=True)
        return BatchStep(list(zip(obs, info, strict=True)), reward, terminated, truncated)

    def restart(self, ended: list[int]) -> dict[int, Raw]:
        return {i: self.envs[i].reset() for i in ended}

    def close(self) -> None:
        for env in self.envs:
            env.close()


class JaxBatch:
    """An ``EnvBatch`` that steps ``size`` copies of a ``JaxEnv`` in one compiled call."""

    def __init__(self, env: JaxEnv, size: int) -> None:
        self._env, self._size = jax.device_put(checked(env)), size
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._random = np.random.default_rng()

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]:
        if None not in seeds:
            self._random = np.random.default_rng(np.array(seeds))
        self._state, observed = _reset(self._env, self._draw_keys())
        return self._split(*observed)

    def step(self, actions: Any) -> BatchStep:
        actions = np.reshape(actions, (self._size, *(self.action_space.shape or ())))
        self._state, outcome, observed = _step(self._env, self._draw_keys(), self._state, actions)
        return BatchStep(self._split(*observed), *(np.asarray(x).tolist() for x in outcome))

    def restart(self, ended: list[int]) -> dict[int, Raw]:
        if not ended:
            return {}
        mask = np.zeros(self._size, bool)
        mask[ended] = True
        self._state, observed = _restart(self._env, self._draw_keys(), self._state, mask)
        starts = self._split(*observed)
        return {i: starts[i] for i in ended}

    def close(self) -> None:
        """It holds nothing to release."""

    def _draw_keys(self) -> np.ndarray:
        return self._random.integers(2**32, size=(self._size, 2), dtype=np.uint32)

    def _split(self, obs: Tree, info: dict[str, Any]) -> list[Raw]:
        info = jax.tree.map(_listed, info, is_leaf=lambda value: isinstance(value, Choice))
        each = on_the_host(self.observation_space, obs, self._size)
        return list(zip(each, rows(info, self._size), strict=True))


def on_the_host(space: gym.Space[Any], obs: Tree, size: int) -> list[Any]:
    """Split a compiled environment's batch into the observations that Gymnasium would give."""

    def convert(part: gym.Space[Any], x: Any) -> Any:
        return _listed(x) if is_text(part) else np.array(x, part.dtype)

    return rows(jax.tree.map(convert, leaves(space), obs), size)


def _listed(value: Any) -> Any:
    if isinstance(value, Choice):
        return [value.options[i] for i in np.asarray(value.index).tolist()]
    return np.asarray(value).tolist() if value.ndim == 1 else np.array(value)


def _keys(bits: Array) -> jax.Array:
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


@jax.jit
def _reset(env: JaxEnv, bits: Array) -> Any:
    state = jax.vmap(env.reset)(_keys(bits))
    return state, jax.vmap(env.observe)(state)


@jax.jit
def _restart(env: JaxEnv, bits: Array, state: Tree, done: Array) -> Any:
    fresh, observed = _reset(env, bits)
    return select(done, fresh, state), observed


@jax.jit
def _step(env: JaxEnv, bits: Array, state: Tree, actions: Array) -> Any:
    state, *outcome = jax.vmap(env.step)(_keys(bits), state, actions)
    return state, outcome, jax.vmap(env.observe)(state)
