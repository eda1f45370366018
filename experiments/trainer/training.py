"""The training loop: progress, logs, checkpoints, and stopping cleanly."""

import contextlib
import dataclasses
import itertools
import statistics
import threading
import time
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import psutil

from agents.interface import Agent, Snapshot
from experiments.plots.visits import Visits
from experiments.runs.directories import RunDirectory, for_playing
from experiments.runs.run_config import ResolvedConfig
from experiments.trackers.metrics_log import MetricsLog
from experiments.trainer.best import Best
from experiments.trainer.stopping import Stop
from shaping.core.contract import Metrics
from shaping.utils.errors import first_line
from shaping.utils.progress import progress_bar

SOLVED_EPISODES = 200


@dataclasses.dataclass
class Clock:
    """Training by the wall clock. Each launch's first update, which compiles, is left out."""

    steps: int = 0
    seconds: float = 0.0

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.seconds if self.steps else None


class Trainer:
    """Trains an agent, with a run directory for each of its seeds.

    Args:
        documents: Those of the checkpoints which the agent was restored from, or empty ones.
    """

    def __init__(
        self,
        agent: Agent,
        config: ResolvedConfig,
        directories: Sequence[RunDirectory],
        documents: Sequence[dict[str, Any]],
    ) -> None:
        settings, self._described = config.settings, config.shaper.traits().metrics
        self._agent, self._settings, self._directories = agent, settings, directories
        self.saved_step: int | None = documents[0].get("steps")
        self._saving, self._has_ended = threading.RLock(), False
        self.clock = Clock(**documents[0].get("clock", {}))
        self._logs = [
            MetricsLog(directory.path, keep=document.get("metric_rows", 0))
            for directory, document in zip(directories, documents, strict=True)
        ]
        self.visits = [Visits(settings.steps, document.get("visits")) for document in documents]
        self.bests = [Best(settings.steps, document.get("watch")) for document in documents]
        self._successes: deque[float] = deque(documents[0].get("successes", ()), SOLVED_EPISODES)
        self._hears_of_success = any(self._successes)
        self._processes = [psutil.Process(), *psutil.Process().children()]
        self._recent: deque[Metrics] = deque(maxlen=10 * len(directories))

    @property
    def solved(self) -> bool:
        wanted = self._settings.stop_at_success
        return bool(wanted and sum(self._successes) >= wanted * SOLVED_EPISODES)

    def train(self, stop: Stop) -> None:
        """Train to the end, or until a signal; then checkpoint."""
        agent, total = self._agent, self._settings.steps
        with progress_bar("train", total, "step", initial=min(agent.steps, total)) as bar:
            saved = last = time.perf_counter()
            compiled = False
            while agent.steps < total and not stop.received and not self.solved:
                steps = agent.steps
                with stop.interruptible():
                    rows = self._iterate()
                now = time.perf_counter()
                costs = {"memory_mb": self._memory() / 1e6}
                if compiled:
                    self.clock.steps += agent.steps - steps
                    self.clock.seconds += now - last
                    costs["steps_per_second"] = (agent.steps - steps) / (now - last)
                compiled, last = True, now
                for log, row in zip(self._logs, rows, strict=True):
                    log.append({"step": agent.steps} | row | costs)
                self._observe(steps, rows[0])
                self._keep_bests(steps, rows)
                self._recent += [row for row in rows if row["episodes"]]
                bar.set_postfix_str(self._status(rows[0]), refresh=False)
                bar.update(min(agent.steps, total) - bar.n)
                if now - saved >= self._settings.checkpoint_seconds:
                    self.checkpoint()
                    saved = now
            with self._saving:
                self.checkpoint()
                self._has_ended = True

    def checkpoint(self) -> None:
        with self._saving:
            self._save(self._agent.snapshots())

    def rescue(self) -> int | None:
        """After a failure, or during a hang, save what is sound. Return the step that is saved."""
        with self._saving:
            if not self._has_ended:
                self._has_ended = True
                try:
                    if not any(map(_holds_nan, snapshots := self._agent.snapshots())):
                        self._save(snapshots)
                except Exception as error:  # it must not hide the failure itself
                    warnings.warn(f"The run could not be saved. {first_line(error)}", stacklevel=1)
            return self.saved_step

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _save(self, snapshots: Sequence[Snapshot]) -> None:
        runs = self._directories, self._logs, self.visits, self.bests, snapshots
        for directory, log, visits, best, (arrays, document) in zip(*runs, strict=True):
            log.sync()
            document |= {"metric_rows": log.rows, "clock": dataclasses.asdict(self.clock)}
            document |= {"visits": visits.document(), "successes": list(self._successes)}
            document |= {"watch": best.save(directory)}
            directory.save_checkpoint(arrays, document)
        self.saved_step = snapshots[0].document["steps"]

    def _iterate(self) -> list[Metrics]:
        return self._agent.iterate(self._settings.steps)

    def _observe(self, before: int, row: Metrics) -> None:
        """Take note of the rollout that began at step ``before``."""
        settings = self._settings
        for visits, cells in zip(self.visits, self._agent.cells(), strict=True):
            visits.add(before, cells)
        if settings.stop_at_success and row["episodes"]:
            self._successes += [row.get("episode/success", 0.0)] * row["episodes"]
            self._hears_of_success |= "episode/success" in row
            if len(self._successes) == SOLVED_EPISODES and not self._hears_of_success:
                self._hears_of_success = True
                warnings.warn(
                    "No episode has reported info['is_success'] or info['success'], without which "
                    "stop_at_success never stops the run.",
                    stacklevel=1,
                )
        done = [
            steps * settings.snapshots // settings.steps for steps in (before, self._agent.steps)
        ]
        if done[0] < done[1] or (settings.snapshots and self.solved):
            for directory, saved in zip(self._directories, self._agent.snapshots(), strict=True):
                directory.save_snapshot(*saved)

    def _keep_bests(self, before: int, rows: Sequence[Metrics]) -> None:
        after = self._agent.steps
        new = [best.is_new(before, after, row) for best, row in zip(self.bests, rows, strict=True)]
        if any(new):
            each = zip(self.bests, self._agent.snapshots(), strict=True)
            for best, snapshot in itertools.compress(each, new):
                best.keep(snapshot)

    def _memory(self) -> int:
        """The resident bytes of this process, its workers and its judge."""
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _status(self, metrics: Metrics) -> str:
        parts, counts = [], [row["episodes"] for row in self._recent]
        if counts:
            returns = [row["episode/task_return"] for row in self._recent]
            parts.append(f"task return {statistics.fmean(returns, counts):.4g}")
        for name, metric in self._described.items():
            if metric.progress_label and f"shaping/{name}" in metrics:
                parts.append(f"{metric.progress_label} {metrics[f'shaping/{name}']:.6g}")
        return ", ".join(parts)


def _holds_nan(snapshot: Snapshot) -> bool:
    return any(np.isnan(array).any() for array in jax.tree.leaves(for_playing(snapshot.arrays)))
