"""What the figures' modules share: training the runs that are missing, and showing results."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import pandas as pd

from experiments.cli.command_line import parse
from experiments.plots.curves import binned
from experiments.plots.tables import markdown
from experiments.runs.directories import RunDirectory
from experiments.trainer import launch
from experiments.trainer.summaries import interval
from experiments.trainer.training import SOLVED_EPISODES
from shaping.utils.errors import ShapingError, choose


@contextlib.contextmanager
def claim(path: Path) -> Iterator[bool]:
    """Yield whether the work on ``path`` is this process's, or another has taken it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{path}.claim", 0)
    with contextlib.suppress(filelock.Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


def chosen_arms(
    arms: Mapping[str, Iterable[str]], tasks: Sequence[str], methods: Sequence[str]
) -> list[tuple[str, str]]:
    """Pair each of ``tasks`` with its arms, which are named "method" or "method, variant"."""
    method_of = {arm: arm.partition(",")[0] for own in arms.values() for arm in own}
    known = set(method_of.values())
    wanted = {choose("method", method, known) for method in methods} or known
    return [
        (task, arm)
        for task in tasks
        for arm in arms[choose("task", task, arms)]
        if method_of[arm] in wanted
    ]


def train(path: Path, arguments: Sequence[str], seconds: float | None = None) -> None:
    """Start or continue a run, unless it has finished or another process has claimed it."""
    run = RunDirectory(path)
    launch.require_the_same(path, parse(arguments))
    with claim(path) as ours:
        if ours and not run.summary_file.exists():
            chosen = [f"resume={path}"] if run.config_file.exists() else [*arguments, f"out={path}"]
            command("run", chosen, seconds)


def demonstrate(path: Path, arguments: Sequence[str]) -> None:
    """Record a dataset, unless it exists."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        command("demonstrate", [*arguments, f"out={path}"])


def command(name: str, arguments: Sequence[str], seconds: float | None = None) -> None:
    """After ``seconds`` it is asked to stop, at which a run saves a checkpoint."""
    with subprocess.Popen([sys.executable, "-m", f"experiments.{name}", *arguments]) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.terminate()
    if process.wait():
        raise ShapingError(f"experiments.{name} stopped, as shown above. Run this again to resume.")


class FinishedRun(NamedTuple):
    """One seed's run. ``names`` holds the columns that identify it in a table."""

    path: Path
    names: dict[str, Any]
    summary: dict[str, Any]

    @property
    def metrics(self) -> pd.DataFrame:
        return pd.read_csv(self.path / "metrics.csv")

    def row(self, *keys: str) -> dict[str, Any]:
        return self.names | {key: self.summary.get(key) for key in keys}

    def curve(self, measure: str, points: int = 25) -> list[dict[str, Any]]:
        """Return the rows of the training curve of ``episode/<measure>``."""
        curve = binned(self.metrics, points)[f"episode/{measure}"]
        return [self.names | {"step": step, measure: value} for step, value in curve.items()]


def finished(folder: Path, *levels: str) -> Iterator[FinishedRun]:
    """Yield each finished run in ``folder/<levels>/seed-<n>``."""
    for file in sorted(folder.glob("*/" * len(levels) + "seed-*/summary.json")):
        *parts, seed = file.parent.relative_to(folder).parts
        names = {**dict(zip(levels, parts, strict=True)), "seed": int(seed.removeprefix("seed-"))}
        yield FinishedRun(file.parent, names, json.loads(file.read_text()))


def steps_to(rate: float, metrics: pd.DataFrame, recent: int = SOLVED_EPISODES) -> float | None:
    """Return the first step at which that share of the ``recent`` episodes has succeeded."""
    ended = metrics[metrics["episodes"] > 0]
    episodes = np.r_[0, ended["episodes"].cumsum()]
    successes = np.r_[0, (ended["episodes"] * ended["episode/success"]).cumsum()]
    since = np.searchsorted(episodes, episodes - recent, side="right") - 1
    reached = (since >= 0) & (successes - successes[since] >= rate * (episodes - episodes[since]))
    return float(ended["step"].iloc[reached.argmax() - 1]) if reached.any() else None


def mean_and_interval(values: pd.Series, digits: int) -> str:
    """The mean over seeds and, if there are several, its 95% Student interval."""
    mean, bounds = values.mean(), interval(values.tolist())
    return f"{mean:z.{digits}f}" + (f" ± {bounds[1] - mean:.{digits}f}" if bounds else "")


def ratio_and_interval(values: pd.Series, others: pd.Series) -> str:
    """The ratio of two means over seeds, and its 95% bootstrap interval."""
    from scipy.stats import bootstrap

    def ratio(one: np.ndarray, other: np.ndarray, axis: int) -> np.ndarray:
        return one.mean(axis) / other.mean(axis)

    samples, rng = (values.to_numpy(), others.to_numpy()), np.random.default_rng(0)
    low, high = bootstrap(samples, ratio, method="percentile", rng=rng).confidence_interval
    return f"{ratio(*samples, 0):.2f} ({low:.2f} to {high:.2f})"


def by_seeds(title: str, rows: Mapping[str, pd.DataFrame], digits: Mapping[str, int]) -> str:
    """Return a table of each row's runs, with a column for each measure in ``digits``."""

    def cell(values: pd.Series, digits: int) -> str:
        if values.nunique() > 1:
            return mean_and_interval(values, digits)
        return "" if values.isna().all() else f"{values.mean():z.{digits}f}"

    header = [title, "Seeds", *(name.replace("_", " ").capitalize() for name in digits)]
    lines = [
        [label, str(len(runs)), *(cell(runs[name], n) for name, n in digits.items())]
        for label, runs in rows.items()
        if len(runs)
    ]
    return markdown(header, lines)


def split(table: pd.DataFrame, column: str, labels: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """Return the rows for each value of ``column`` that ``labels`` names, by its label."""
    return {label: table[table[column] == value] for value, label in labels.items()}
