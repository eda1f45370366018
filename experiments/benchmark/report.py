"""A suite's results, as tables and as a figure."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from experiments.analysis import estimates
from experiments.benchmark.results import score
from experiments.benchmark.suites import Task
from experiments.plots import style
from experiments.plots.tables import code, markdown

Runs = Mapping[str, Mapping[str, pd.DataFrame]]  # by method, the baseline first, and then by task


@dataclasses.dataclass(frozen=True)
class SuiteReport:
    tasks: Mapping[str, Task]
    runs: Runs

    @functools.cached_property
    def scores(self) -> dict[str, estimates.Scores]:
        """The scores of the methods that have a run on every task."""
        return {
            method: [
                score(t, own[name][t.measure].to_numpy(float)) for name, t in self.tasks.items()
            ]
            for method, own in self.runs.items()
            if all(map(len, own.values()))
        }

    @functools.cached_property
    def means(self) -> dict[str, estimates.Estimate]:
        return {name: estimates.interquartile_mean(own) for name, own in self.scores.items()}

    def overall(self) -> str:
        (baseline, others), rows = next(iter(self.scores.items())), []
        for name, own in self.scores.items():
            gain = "" if name == baseline else str(estimates.improvement(own, others))
            rows.append([code(name), str(sum(map(len, own))), str(self.means[name]), gain])
        header = ["Method", "Runs", "Interquartile mean", f"Chance of beating {code(baseline)}"]
        return markdown(header, rows)

    def by_task(self) -> str:
        """Each cell has the mean score, the runs that solved the task, and the median steps."""
        rows = [
            [code(method), *(_cell(task, own[name]) for name, task in self.tasks.items())]
            for method, own in self.runs.items()
        ]
        return markdown(["Method", *self.tasks], rows)

    def draw(self, left: Any, right: Any) -> None:
        """Draw the interquartile means and the performance profiles."""
        every = np.concatenate([runs for own in self.scores.values() for runs in own])
        levels = np.linspace(min(every.min(), 0) - 0.02, max(every.max(), 1) + 0.02, 101)
        for (name, own), line in zip(self.scores.items(), style.lines(), strict=False):
            label, mean = f"{name} (n = {sum(map(len, own))})", self.means[name]
            left.plot([mean.low, mean.high], [label] * 2, **line)
            left.plot([mean.value], [label], "o", color=line["color"])
            shares = estimates.profile(own, levels)
            right.plot(levels, shares.value, **line)
            right.fill_between(levels, *shares[1:], color=line["color"], alpha=0.12, linewidth=0)
        left.set(xlabel="Interquartile mean of the score", ylim=(len(self.scores) - 0.5, -0.5))
        left.set_xlim(levels[0], levels[-1])  # or else near ties would fill the axis
        right.set(xlabel="Score", ylabel="Share of runs above", ylim=(-0.03, 1.03))


INTERVALS = "95% stratified bootstrap intervals"
TITLE = f"n runs over all tasks, with {INTERVALS}"


def _cell(task: Task, runs: pd.DataFrame) -> str:
    if runs.empty:
        return "no run"
    mean, steps = score(task, runs[task.measure].mean()), runs["steps_to_solve"].astype(float)
    if not task.solvable:
        return f"{mean:z.2f}"
    median = steps.fillna(np.inf).median()  # a run that never solved it is the slowest
    when = f", {median / 1e3:,.0f}k" if np.isfinite(median) else ""
    return f"{mean:z.2f} ({steps.count()} of {len(steps)}{when})"
