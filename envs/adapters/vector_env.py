"""Native vector environments, such as ALE's and envpool's, which step many copies in one call."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from shaping.runtime.env_batch import BatchStep
from shaping.runtime.observations import Raw, rewards
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import members
from shaping.wrappers.batched_info import entries_at, names_in


class VectorBatch:
    """An ``EnvBatch`` that restarts ended episodes by ``reset_mask``, so no step is a filler.

    Args:
        make: Takes ``num_envs``, and also ``seed`` if it is ``seeded_when_made``.
    """

    def __init__(
        self, make: Callable[..., VectorEnv[Any, Any, Any]], seeded_when_made: bool, size: int
    ) -> None:
        self._make, self._seeded_when_made, self._size = make, seeded_when_made, size
        self._env = env = make(num_envs=size, **{"seed": 0} if seeded_when_made else {})
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        if mode and AutoresetMode(mode) is AutoresetMode.SAME_STEP:
            env.close()
            raise ShapingError(
                "A run restarts episodes itself, which same-step autoreset prevents. Make the "
                "vector environment with next-step autoreset, which is the default."
            )
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]:
        seed = None if seeds[0] is None else int(seeds[0]) % (2**31 - self._size)
        with warnings.catch_warnings():
            if self._seeded_when_made and seed is not None:
                self._env.close()
                self._env = self._make(num_envs=self._size, seed=seed)
                warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            return self._split(*self._env.reset(seed=seed))

    def step(self, actions: Any) -> BatchStep:
        chosen = np.array(actions, self.action_space.dtype)
        obs, reward, terminated, truncated, info = self._env.step(chosen)
        self._seen = self._split(copy.deepcopy(obs), info)  # a restart may write into the original
        endings = np.array([terminated, truncated], bool)
        return BatchStep([*self._seen], rewards(reward, self._size).tolist(), *endings.tolist())

    def restart(self, ended: list[int]) -> dict[int, Raw]:
        if not ended:
            return {}
        mask = np.isin(np.arange(self._size), ended)
        starts = self._split(*self._env.reset(options={"reset_mask": mask.copy()}))
        if len(starts) == len(ended):  # envpool returns only those
            return dict(zip(ended, starts, strict=True))
        if not all(_equal(starts[i][0], self._seen[i][0]) for i in np.flatnonzero(~mask)):
            raise ShapingError(
                f"{type(self._env).__name__} ignores reset_mask, so the end of one episode would "
                "end them all. Make single environments instead."
            )
        return {i: starts[i] for i in ended}

    def close(self) -> None:
        self._env.close()

    def _split(self, obs: Any, info: dict[str, Any]) -> list[Raw]:
        size = len(jax.tree.leaves(obs, lambda part: isinstance(part, tuple) and _is_text(part))[0])
        each, names = members(self.observation_space, obs, size), names_in(info)
        return [(one, entries_at(info, i, names)) for i, one in enumerate(each)]


class Single(gym.Env[Any, Any]):
    """A batch of one as an ordinary environment, for evaluation."""

    def __init__(self, batch: VectorBatch) -> None:
        self._batch = batch
        self.observation_space, self.action_space = batch.observation_space, batch.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        ((obs, info),) = self._batch.reset([seed])
        return obs, dict(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        ((obs, info),), (reward,), (terminated,), (truncated,) = self._batch.step([action])
        return obs, reward, terminated, truncated, dict(info)

    def close(self) -> None:
        self._batch.close()


def _is_text(parts: tuple[Any, ...]) -> bool:
    return all(isinstance(part, str) for part in parts)


def _equal(one: Any, other: Any) -> bool:
    """Unlike ``==``, it takes two missing values (NaN) for equal."""
    same = jax.tree.map(lambda a, b: np.all((a == b) | ((a != a) & (b != b))), one, other)
    return jax.tree.all(same)
