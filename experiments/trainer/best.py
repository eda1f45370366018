"""The checkpoint of the period of training whose episodes had the highest task return."""

import dataclasses
from typing import Any

import jax
import numpy as np

from agents.interface import Snapshot
from experiments.runs import directories
from shaping.core.contract import Metrics
from shaping.runtime.reward_hacking import RewardHackingMonitor

PERIODS = 20  # in a run


class Best:
    """Follows one seed. What it keeps stays in memory until the next checkpoint."""

    def __init__(self, total_steps: int, document: dict[str, Any] | None) -> None:
        self.watch = RewardHackingMonitor(**document or {})
        self._period = total_steps / PERIODS
        self._unsaved: Snapshot | None = None

    def is_new(self, before: int, after: int, row: Metrics) -> bool:
        """Take note of a rollout, and return whether the agent is now at its best."""
        count, watch = row["episodes"], self.watch
        task = count * row.get("episode/task_return", 0.0)
        watch.add(count, task, (after - before) * row["reward/total"])
        last = watch.periods[-1].steps if watch.periods else 0
        return after // self._period > last // self._period and watch.close_period(after)

    def keep(self, snapshot: Snapshot) -> None:
        arrays = jax.tree.map(np.array, directories.for_playing(snapshot.arrays))
        facts = {"training_return": self.watch.best.task}
        self._unsaved = Snapshot(arrays, snapshot.document | facts)

    def save(self, directory: directories.RunDirectory) -> dict[str, Any]:
        """Write what it has kept, and return what a checkpoint must hold."""
        if self._unsaved:
            directory.save_best(*self._unsaved)
            self._unsaved = None
        return dataclasses.asdict(self.watch)
