"""Groups of runs on one task, as rows of a table and as curves."""

from typing import Any

import numpy as np
import pandas as pd

from experiments.analysis import estimates
from experiments.analysis.groups import Groups, Run
from experiments.plots import style
from experiments.plots.curves import binned
from experiments.plots.tables import code, markdown
from experiments.trainer.summaries import interval

POINTS = 25
FEWEST = 5  # seeds, with fewer of which a bootstrap interval is far too narrow


def returns(runs: list[Run]) -> np.ndarray:
    return np.array([run.summary["task_return"] for run in runs], float)


def rows(groups: Groups) -> list[dict[str, Any]]:
    """Describe each group's final evaluations, and compare them with the first group's."""
    baseline, table = next(iter(groups.values())), []
    for label, runs in groups.items():
        own, successes = returns(runs), [run.summary.get("success_rate") for run in runs]
        mean = estimates.Estimate(own.mean(), *interval(own.tolist()) or [np.nan] * 2)
        found = {"interquartile_mean": estimates.interquartile_mean([own])}
        if runs is not baseline:
            found["chance_of_beating"] = estimates.improvement([own], [returns(baseline)])
        if min(len(runs), len(baseline)) < FEWEST:
            found = {name: each._replace(low=np.nan, high=np.nan) for name, each in found.items()}
        found = {"task_return": mean} | found
        row = {"group": label, "seeds": len(runs)}
        row["steps"] = round(np.mean([run.summary["steps"] for run in runs]))
        row["success_rate"] = np.mean(np.array(successes, float))
        for name, (value, low, high) in found.items():
            row |= {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
        table.append(row)
    return table


def as_markdown(table: list[dict[str, Any]]) -> str:
    def cell(row: dict[str, Any], name: str, form: str) -> str:
        value, low, high = (row.get(name + end, np.nan) for end in ("", "_low", "_high"))
        return with_interval(value, low, high, form)

    forms = {"task_return": "z.4g", "success_rate": ".2f", "interquartile_mean": "z.4g"}
    forms["chance_of_beating"] = ".2f"
    header = ["Group", "Seeds", "Steps", "Task return", "Success rate", "Interquartile mean"]
    lines = [
        [code(row["group"]), str(row["seeds"]), f"{row['steps']:,}"]
        + [cell(row, name, form) for name, form in forms.items()]
        for row in table
    ]
    return markdown([*header, "Chance of beating the first"], lines)


def with_interval(value: float, low: float, high: float, form: str = "z.4g") -> str:
    if np.isnan(value):
        return ""
    return f"{value:{form}}" + ("" if np.isnan(low) else f" ({low:{form}} to {high:{form}})")


def draw(axes: Any, groups: Groups) -> None:
    """Draw each group's mean task return in training."""
    curves = {label: _curves(runs) for label, runs in groups.items()}
    style.curves(axes, curves, "task_return")
    axes.set_ylabel("Task return")


def _curves(runs: list[Run]) -> pd.DataFrame:
    parts = [
        pd.DataFrame({"seed": run.config["seed"], "task_return": curve.dropna()}).reset_index()
        for run in runs
        if (curve := binned(run.metrics, POINTS).get("episode/task_return")) is not None
    ]
    return pd.concat(parts) if parts else pd.DataFrame()
