"""What training records for one seed: its metrics, its visits and its best checkpoint."""

import dataclasses
from typing import Any

import jax
import numpy as np

from agents.interface import Snapshot
from experiments.plots.visits import Visits
from experiments.runs.directories import RunDirectory, for_playing
from experiments.trackers import MetricsLog
from shaping.core.contract import Metrics
from shaping.runtime.reward_hacking import RewardHackingMonitor

PERIODS = 20  # The best checkpoint ends the period with the highest mean task return.


class History:
    """Continues from ``stored``: the document of the seed's checkpoint, or an empty one."""

    def __init__(self, directory: RunDirectory, total_steps: int, stored: dict[str, Any]) -> None:
        self.directory = directory
        self.log = MetricsLog(directory.path, keep=stored.get("metric_rows", 0))
        self.visits = Visits(total_steps, stored.get("visits"))
        self.monitor = RewardHackingMonitor(**stored.get("watch") or {})
        self._period = total_steps / PERIODS
        self._unsaved_best: Snapshot | None = None

    def add_rollout(self, before: int, after: int, row: Metrics) -> bool:
        """Record the returns between two steps, and return whether the agent is at its best."""
        count, monitor = row["episodes"], self.monitor
        task = count * row.get("episode/task_return", 0.0)
        monitor.add(count, task, (after - before) * row["reward/total"])
        last = monitor.periods[-1].steps if monitor.periods else 0
        return after // self._period > last // self._period and monitor.close_period(after)

    def keep_best(self, snapshot: Snapshot) -> None:
        """Hold a copy in memory until the next checkpoint."""
        arrays = jax.tree.map(np.array, for_playing(snapshot.arrays))
        document = snapshot.document | {"training_return": self.monitor.best.task}
        self._unsaved_best = Snapshot(arrays, document)

    def save_checkpoint(self, arrays: dict[str, Any], document: dict[str, Any]) -> None:
        self.log.csv.sync()
        if self._unsaved_best:
            self.directory.save_best(*self._unsaved_best)
            self._unsaved_best = None
        document |= {"metric_rows": self.log.csv.rows, "visits": self.visits.document()}
        document |= {"watch": dataclasses.asdict(self.monitor)}
        self.directory.save_checkpoint(arrays, document)
