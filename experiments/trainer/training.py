"""The training loop: progress, logs, checkpoints, and stopping cleanly."""

import contextlib
import dataclasses
import statistics
import threading
import time
import warnings
from collections import deque
from collections.abc import Sequence

import jax
import numpy as np
import psutil

from agents.interface import Agent, Snapshot
from experiments.runs.directories import RunDirectory, for_playing
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer.history import History
from experiments.trainer.stopping import StopSignals
from shaping.core.contract import Metrics
from shaping.storage.archives import Archive
from shaping.utils.errors import first_line
from shaping.utils.progress import progress_bar

SOLVED_EPISODES = 200  # the recent episodes that stop_at_success looks at


@dataclasses.dataclass
class Clock:
    """Training time. Each launch's first update is left out, because it compiles."""

    steps: int = 0
    seconds: float = 0.0

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.seconds if self.steps else None


class Trainer:
    """Trains an agent. Each seed has a directory, and may have a checkpoint to continue."""

    def __init__(
        self,
        agent: Agent,
        config: ResolvedConfig,
        directories: Sequence[RunDirectory],
        checkpoints: Sequence[Archive | None],
    ) -> None:
        stored = checkpoints[0].document if checkpoints[0] else {}
        self._agent, self._settings = agent, config.settings
        self._shaper_metrics = config.shaper.traits().metrics
        self.saved_step: int | None = stored.get("steps")
        self._saving, self._has_ended = threading.RLock(), False
        self.clock = Clock(**stored.get("clock", {}))
        self.histories = [
            History(directory, agent.observation_space, config.settings.steps, checkpoint)
            for directory, checkpoint in zip(directories, checkpoints, strict=True)
        ]
        self._successes: deque[float] = deque(stored.get("successes", ()), SOLVED_EPISODES)
        self._success_reported = any(self._successes)
        self._processes = [psutil.Process(), *psutil.Process().children()]
        self._recent: deque[Metrics] = deque(maxlen=10 * len(directories))

    @property
    def solved(self) -> bool:
        wanted = self._settings.stop_at_success
        return bool(wanted and sum(self._successes) >= wanted * SOLVED_EPISODES)

    def train(self, stop: StopSignals) -> None:
        """Train to the end or until a signal arrives, and then save a checkpoint."""
        agent, total = self._agent, self._settings.steps
        with progress_bar("train", total, "step", initial=min(agent.steps, total)) as bar:
            saved = last = time.perf_counter()
            compiled = False
            while agent.steps < total and not stop.received and not self.solved:
                before = agent.steps
                with stop.interruptible():
                    rows = agent.iterate(total)
                now = time.perf_counter()
                costs = {"memory_mb": self._memory() / 1e6}
                if compiled:
                    self.clock.steps += agent.steps - before
                    self.clock.seconds += now - last
                    costs["steps_per_second"] = (agent.steps - before) / (now - last)
                compiled, last = True, now
                for history, row, trace in zip(self.histories, rows, agent.traces(), strict=True):
                    explored = history.add_trace(before, trace, row)
                    history.log.write({"step": agent.steps} | row | explored | costs)
                self._record(before, rows)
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

    def rescue(self) -> None:
        """After a failure or during a hang, save the last complete update unless it holds NaN."""
        with self._saving:
            if not self._has_ended:
                self._has_ended = True
                try:
                    if not any(map(_holds_nan, snapshots := self._agent.snapshots())):
                        self._save(snapshots)
                except Exception as error:  # it must not hide the failure itself
                    warnings.warn(f"The run could not be saved. {first_line(error)}")

    def close(self) -> None:
        for history in self.histories:
            history.log.close()

    def _save(self, snapshots: Sequence[Snapshot]) -> None:
        shared = {"clock": dataclasses.asdict(self.clock), "successes": list(self._successes)}
        for history, (arrays, document) in zip(self.histories, snapshots, strict=True):
            history.save_checkpoint(arrays, document | shared)
        self.saved_step = snapshots[0].document["steps"]

    def _record(self, before: int, rows: Sequence[Metrics]) -> None:
        """Record the rollout that began at step ``before``, and take the snapshots that are due."""
        after, count, total = self._agent.steps, self._settings.snapshots, self._settings.steps
        self._recent += [row for row in rows if row["episodes"]]
        each = zip(self.histories, rows, strict=True)
        is_best = [history.add_rollout(before, after, row) for history, row in each]
        if self._settings.stop_at_success and rows[0]["episodes"]:
            self._count_successes(rows[0])
        is_due = before * count // total < after * count // total or (count and self.solved)
        if is_due or any(is_best):
            snapshots = self._agent.snapshots()
            for history, snapshot, best in zip(self.histories, snapshots, is_best, strict=True):
                if is_due:
                    history.directory.save_snapshot(*snapshot)
                if best:
                    history.keep_best(snapshot)

    def _count_successes(self, row: Metrics) -> None:
        self._successes += [row.get("episode/success", 0.0)] * row["episodes"]
        self._success_reported |= "episode/success" in row
        if len(self._successes) == SOLVED_EPISODES and not self._success_reported:
            self._success_reported = True  # so as to warn only once
            warnings.warn(
                "No episode has reported info['is_success'] or info['success'], so "
                "stop_at_success will never stop the run."
            )

    def _memory(self) -> int:
        """Return the resident bytes of this process, its workers and its judge."""
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _status(self, metrics: Metrics) -> str:
        parts = []
        if counts := [row["episodes"] for row in self._recent]:
            returns = [row["episode/task_return"] for row in self._recent]
            parts.append(f"task return {statistics.fmean(returns, counts):.4g}")
        for name, metric in self._shaper_metrics.items():
            if metric.progress_label and f"shaping/{name}" in metrics:
                parts.append(f"{metric.progress_label} {metrics[f'shaping/{name}']:.6g}")
        return ", ".join(parts)


def _holds_nan(snapshot: Snapshot) -> bool:
    return any(np.isnan(array).any() for array in jax.tree.leaves(for_playing(snapshot.arrays)))
