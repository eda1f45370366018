"""Many host environments stepped as one."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.episodes import Episode, cell_of, describe_episode
from shaping.runtime.env_batch import EnvBatch, GymnasiumBatch
from shaping.runtime.observations import FeatureReader, ObsBatch, StepOutcome
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """How to build one environment, or a native ``batch`` of them, and what to read from it."""

    make: Callable[[], gym.Env[Any, Any]]
    encoding: Callable[[gym.Space[Any]], Encoding]
    features: Tree = ()
    batch: Callable[[int], EnvBatch] | None = None


class PoolStep(NamedTuple):
    """One step of ``B`` environments, each of which restarts at once when its episode ends.

    Attributes:
        successor: The true next observations.
        view: What to act on next: ``successor``, or a new episode's first observation.
        cell: The grid cell that each agent reached, ``[B, 2]``.
    """

    successor: ObsBatch
    view: ObsBatch
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    cell: np.ndarray


class LocalPool:
    """Reads observations, features and episode statistics from an ``EnvBatch``.

    Args:
        first: The index that error messages give to the first environment.
    """

    def __init__(self, factory: EnvFactory, size: int, first: int = 0) -> None:
        self._batch = factory.batch(size) if factory.batch else GymnasiumBatch(factory.make, size)
        encoding = factory.encoding(self._batch.observation_space)
        self._reader = FeatureReader(encoding.encode, factory.features, size, first)

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        self._returns, self._lengths = [0.0] * len(seeds), [0] * len(seeds)
        return self._reader.start(dict(enumerate(self._batch.reset(seeds))))

    def step(self, actions: Sequence[Any]) -> tuple[PoolStep, dict[int, Episode]]:
        """Return the step, and the episodes that it ended, by environment."""
        step = self._batch.step(actions)
        # Read everything before the restart, which may change what a feature looks at.
        raws, ended = dict(enumerate(step.successors)), step.ended
        cells = np.array([cell_of(info) for _, info in step.successors])
        successor = self._reader.advance(raws, StepOutcome(actions, *step[1:]))
        for i, reward in enumerate(step.reward):
            self._returns[i] += reward
            self._lengths[i] += 1
        episodes = {}
        for i in ended:
            episodes[i] = describe_episode(self._returns[i], self._lengths[i], raws[i][1])
            self._returns[i], self._lengths[i] = 0.0, 0
        view = self._reader.start(self._batch.restart(ended))
        return PoolStep(successor, view, *step.arrays(), cells), episodes

    def close(self) -> None:
        self._batch.close()
