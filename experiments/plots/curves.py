"""``curves.png``: a run at a glance."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.plots.style import BLUE, lines, run_curve, save_png
from shaping.core.traits import Metric

POINTS = 60
MOST_PANELS, MOST_SHARES = 48, 10
_FIRST = "episode/task_return", "coverage"
_SHOWN = r"^(episode|reward|distance|pldm|arp)/|^coverage$|ppo/entropy|sb3/.*loss$|steps_per_second"


def binned(metrics: pd.DataFrame, points: int = POINTS) -> pd.DataFrame:
    """Average a run's rows in equal spans of steps, with each episode counting once."""
    span = metrics["step"].rank().sub(1).floordiv(max(1, math.ceil(len(metrics) / points)))
    weights = metrics.notna().astype(float)
    for name in metrics.filter(regex="^episode/"):
        weights[name] *= metrics["episodes"]
    means = (metrics * weights).groupby(span).sum() / weights.groupby(span).sum()
    return means.assign(step=metrics["step"].groupby(span).max()).set_index("step")


def draw(folder: Path, runs: Sequence[Path], title: str, metrics: Mapping[str, Metric]) -> None:
    """Draw the mean and the range of ``runs`` into ``folder``. ``metrics`` are the shaper's."""
    each = [binned(pd.read_csv(run / "metrics.csv", dtype=float)) for run in runs]
    own = {f"shaping/{name}" for name, metric in metrics.items() if metric.plotted}
    rows_of_all = pd.concat(each)
    shown = [name for name in rows_of_all if name in own or re.search(_SHOWN, name)]
    by_step = rows_of_all[shown].groupby("step")
    curves, low, high = by_step.mean(), by_step.min(), by_step.max()
    title += f": mean and range of {len(runs)} seeds" if runs[1:] else ""
    names = sorted(curves, key=lambda n: (n not in _FIRST, not n.startswith("episode/")))
    names = names[:MOST_PANELS]
    parts = shares(curves)
    panels = len(names) + (parts is not None)
    columns = 3 if panels <= 9 else 4
    rows = max(1, math.ceil(panels / columns))
    width, height = 3.4 * columns, 2.4 * rows + 0.5
    figure = Figure(figsize=(width, height))
    # Margins in inches. A layout engine would take twice as long as the drawing itself.
    sides = {"left": 0.8 / width, "right": 1 - 0.2 / width}
    figure.subplots_adjust(**sides, bottom=0.65 / height, top=1 - 0.75 / height)
    figure.subplots_adjust(wspace=0.32, hspace=0.42)
    figure.suptitle(title, y=1 - 0.1 / height, parse_math=False)
    figure.supxlabel("environment steps", y=0.08 / height)
    for i, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, columns, i)
        run_curve(axes, curves[name].dropna(), marker=".", markersize=3)
        axes.fill_between(low.index, low[name], high[name], color=BLUE, alpha=0.2, linewidth=0)
        label = _label(name) + (", per step" if name.startswith("reward/") else "")
        axes.set_title(label, size=10, parse_math=False)
        axes.set_xlim(left=0)
    if parts is not None:
        _draw_shares(figure.add_subplot(rows, columns, panels), parts)
    save_png(figure, folder / "curves.png")


def shares(curves: pd.DataFrame) -> pd.DataFrame | None:
    """Return each stream's reward over the sum of all their sizes, if there are several terms."""
    rewards = curves.filter(regex="^reward/").rename(columns=lambda name: name.partition("/")[2])
    terms = rewards.drop(columns=["task", "total"], errors="ignore")
    if terms.shape[1] < 2:
        return None
    terms.insert(0, "task", rewards["total"] - terms.sum(axis=1))  # as it was weighted
    return terms.div(terms.abs().sum(axis=1), axis=0)


def _draw_shares(axes: Any, parts: pd.DataFrame) -> None:
    largest = parts.abs().mean().nlargest(MOST_SHARES).index
    names = [name for name in parts if name in largest]
    for name, line in zip(names, lines(), strict=False):
        run_curve(axes, parts[name], **line)
    legend = axes.legend(axes.lines, [_label(name)[:20] for name in names], fontsize=7, ncols=2)
    for text in legend.texts:
        text.set_parse_math(False)
    axes.set_title("share of the shaped return", size=10)
    axes.set(xlim=(0, None), ylim=(-1.05, 1.05))


def _label(name: str) -> str:
    return " ".join(name.split())[:60]
