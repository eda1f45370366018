"""Each episode's returns, since a wrapper outside ours may skip steps or drop their ``info``."""

import collections
import functools
from collections.abc import Iterable, Mapping

import numpy as np


class EpisodeTotals:
    """Sums the task's reward, under ``"task"``, and each stream, in ``size`` environments."""

    def __init__(self, size: int) -> None:
        self._running: dict[str, np.ndarray] = collections.defaultdict(
            functools.partial(np.zeros, size)
        )
        self._ended: dict[int, dict[str, float]] = {}

    def add(self, task: np.ndarray, streams: Mapping[str, np.ndarray]) -> None:
        self._running["task"] += task
        for name, reward in streams.items():
            self._running[name] += reward

    def end(self, envs: Iterable[int]) -> None:
        """End these environments' episodes, and keep the sums until they are taken."""
        for i in envs:
            self._ended[i] = {name: float(total[i]) for name, total in self._running.items()}
            self.drop([i])

    def drop(self, envs: list[int]) -> None:
        for total in self._running.values():
            total[envs] = 0

    def take(self, i: int) -> dict[str, float]:
        """Return the sums of the episode that the agent has just seen end."""
        if i not in self._ended:  # a wrapper outside ended it
            self.end([i])
        return self._ended.pop(i)
