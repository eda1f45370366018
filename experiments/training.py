"""The training loop: progress, logs, checkpoints, and stopping cleanly."""

import contextlib
import dataclasses
import itertools
import signal
import statistics
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

from agents.interface import Agent
from experiments.best import Best
from experiments.metrics_log import MetricsLog
from experiments.run_config import RunSettings
from experiments.runs import RunDirectory
from experiments.visits import Visits
from shaping.contract import Metrics
from shaping.errors import JudgeError
from shaping.progress import progress_bar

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
        settings: RunSettings,
        directories: Sequence[RunDirectory],
        documents: Sequence[dict[str, Any]],
    ) -> None:
        self._agent, self._settings, self._directories = agent, settings, directories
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

    def train(self) -> int | None:
        """Train to the end, or until a signal, whose number is returned; then checkpoint."""
        agent, total = self._agent, self._settings.steps
        with (
            _deferred_signals() as signals,
            progress_bar("train", total, "step", initial=min(agent.steps, total)) as bar,
        ):
            saved = last = time.perf_counter()
            compiled = False
            while agent.steps < total and not signals and not self.solved:
                steps = agent.steps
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
            self.checkpoint()
        return signals[0] if signals else None

    def checkpoint(self) -> None:
        runs = self._directories, self._logs, self.visits, self.bests, self._agent.snapshots()
        for directory, log, visits, best, (arrays, document) in zip(*runs, strict=True):
            log.sync()
            document |= {"metric_rows": log.rows, "clock": dataclasses.asdict(self.clock)}
            document |= {"visits": visits.document(), "successes": list(self._successes)}
            document |= {"watch": best.save(directory)}
            directory.save_checkpoint(arrays, document)

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _iterate(self) -> list[Metrics]:
        try:
            return self._agent.iterate(self._settings.steps)
        except JudgeError as error:
            self.checkpoint()
            raise JudgeError(f"{error} The run is saved at step {self._agent.steps}.") from error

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
                    "No episode has reported info['is_success'], without which stop_at_success "
                    "never stops the run.",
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
        if backlogs := [value for name, value in metrics.items() if name.endswith("/backlog")]:
            parts.append(f"judge backlog {sum(backlogs):.0f}")
        return ", ".join(parts)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, for the loop to act on. Another Ctrl-C, later, stops at once."""
    received: list[int] = []
    first = 0.0

    def note(number: int, _: Any) -> None:
        nonlocal first
        # Launchers such as make pass a signal on, so that one key press can arrive twice.
        if received and number == signal.SIGINT and time.monotonic() - first > 1:
            raise KeyboardInterrupt
        first = first or time.monotonic()
        received.append(number)

    hears = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if hears}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
