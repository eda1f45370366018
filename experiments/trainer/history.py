"""What training records for one seed: its metrics, its exploration and its best checkpoint."""

import dataclasses
from typing import Any

import jax
import numpy as np
from gymnasium import Space

from agents.interface import Snapshot, Trace
from experiments.diagnosis.entries import slowest_pair
from experiments.diagnosis.exploration import Exploration
from experiments.plots.visits import Visits, draw_entries
from experiments.runs.directories import RunDirectory, for_playing
from experiments.runs.run_config import ResolvedConfig
from experiments.trackers import MetricsLog
from shaping.core.contract import Metrics
from shaping.runtime.reward_hacking import RewardHackingMonitor
from shaping.storage.archives import Archive

PERIODS = 20  # The best checkpoint ends the period with the highest mean task return.


class History:
    """Continues from the seed's checkpoint, if it has one."""

    def __init__(
        self, directory: RunDirectory, space: Space[Any], total_steps: int, start: Archive | None
    ) -> None:
        self.directory, stored = directory, start.document if start else {}
        self.exploration = Exploration(space, total_steps, start)
        self.log = MetricsLog(directory.path, keep=stored.get("metric_rows", 0))
        self.visits = Visits(total_steps, stored.get("visits"))
        self.monitor = RewardHackingMonitor(**stored.get("watch") or {})
        self._period = total_steps / PERIODS
        self._unsaved_best: Snapshot | None = None

    def add_trace(self, before: int, trace: Trace, row: Metrics) -> Metrics:
        """Record where the rollout from step ``before`` went, and return the coverage."""
        self.visits.add(before, trace.cells)
        self.exploration.add(before, trace, row)
        return {"coverage": self.exploration.coverage.count}

    def draw_visits(self, steps: int, title: str) -> None:
        """Map the task's grid, or else the two entries that are most like a position."""
        path, entries = self.directory.path / "visits.png", self.exploration.entries.arrays
        if self.visits.has_grid:
            self.visits.draw(path, steps, title)
        elif entries and (pair := slowest_pair(entries)):
            draw_entries(path, entries, pair, steps, title)

    def diagnosis(self, config: ResolvedConfig) -> dict[str, Any]:
        """Return the summary's entries on how the training went."""
        from experiments.diagnosis.findings import findings  # training need not wait for pandas

        explored, metrics = self.exploration, self.directory.read_metrics()
        has_paid = explored.has_paid(config.agent_settings.gamma)
        found = findings(config, metrics, has_paid, explored.best_reward)
        return {"coverage": explored.coverage.count, "task_paid": has_paid, "diagnosis": found}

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
        self.directory.save_checkpoint(arrays | self.exploration.stored(), document)
