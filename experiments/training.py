"""The training loop: progress, logs, checkpoints, and stopping cleanly."""

import contextlib
import dataclasses
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import jax
import psutil
from tqdm import tqdm

from agents.env_pool import Episode
from agents.jax_ppo.agent import PPO
from experiments.evaluation import means
from experiments.metrics_log import MetricsLog
from experiments.run_config import RunSettings
from experiments.runs import RunDirectory
from shaping.contract import Metrics
from shaping.errors import JudgeError


@dataclasses.dataclass
class Clock:
    """Training by the wall clock. Each launch's first update, which compiles, is left out."""

    steps: int = 0
    seconds: float = 0.0

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.seconds if self.steps else None


class Trainer:
    """Trains an agent in a run directory.

    Args:
        document: That of the checkpoint which the agent was restored from, if it was.
    """

    def __init__(
        self, agent: PPO, settings: RunSettings, directory: RunDirectory, document: dict[str, Any]
    ) -> None:
        self._agent, self._settings, self._directory = agent, settings, directory
        self.clock = Clock(**document.get("clock", {}))
        self._log = MetricsLog(directory.path, keep=document.get("metric_rows", 0))
        self._processes = [psutil.Process(), *psutil.Process().children()]
        self._recent: deque[Episode] = deque(maxlen=100)

    def train(self) -> int | None:
        """Train to the end, or until a signal, whose number is returned; then checkpoint."""
        agent, total = self._agent, self._settings.steps
        with (
            _deferred_signals() as signals,
            contextlib.closing(self._log),
            progress_bar("train", total, "step", initial=min(agent.steps, total)) as bar,
        ):
            saved = last = time.perf_counter()
            compiled = False
            while agent.steps < total and not signals:
                steps = agent.steps
                metrics, episodes = self._iterate()
                now = time.perf_counter()
                if compiled:
                    self.clock.steps += agent.steps - steps
                    self.clock.seconds += now - last
                    metrics["steps_per_second"] = (agent.steps - steps) / (now - last)
                metrics["memory_mb"] = self._memory() / 1e6
                compiled, last = True, now
                ended = {f"episode/{name}": mean for name, mean in means(episodes).items()}
                self._log.append({"step": agent.steps, "episodes": len(episodes)} | ended | metrics)
                self._recent += episodes
                bar.set_postfix_str(self._status(metrics), refresh=False)
                bar.update(min(agent.steps, total) - bar.n)
                if now - saved >= self._settings.checkpoint_seconds:
                    self.checkpoint()
                    saved = now
            self.checkpoint()
        return signals[0] if signals else None

    def _iterate(self) -> tuple[Metrics, list[Episode]]:
        try:
            return self._agent.iterate(self._settings.steps)
        except JudgeError as error:
            self.checkpoint()
            raise JudgeError(
                f"{error} The run is saved at step {self._agent.steps}. "
                f"Continue it with resume={self._directory.path}"
            ) from error

    def checkpoint(self) -> None:
        self._log.sync()
        arrays, document = self._agent.snapshot()
        progress = {"metric_rows": self._log.rows, "clock": dataclasses.asdict(self.clock)}
        self._directory.save_checkpoint(arrays, document | progress)

    def _memory(self) -> int:
        """The resident bytes of this process, its workers and its judge."""
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _status(self, metrics: Metrics) -> str:
        parts = [f"task return {means(self._recent)['task_return']:.4g}"] if self._recent else []
        if backlogs := [value for name, value in metrics.items() if name.endswith("/backlog")]:
            parts.append(f"judge backlog {sum(backlogs):.0f}")
        return ", ".join(parts)


def prefer_low_latency() -> None:
    """Run JAX's calls in this thread: a host loop waits for each, so handing over only delays."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def progress_bar(what: str, total: int, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar for a terminal, which redraws seldom when it is written to a log."""
    return tqdm(
        desc=what,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=total >= 10_000,
        dynamic_ncols=True,
        smoothing=0.05,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        maxinterval=60,
    )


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

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
