"""The style of all figures: Okabe and Ito's colours, each with its own line style."""

import collections
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from shaping.utils.files import replacing

RC: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a label may be the user's text
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
BLUE = "#0072B2"
_COLOURS = ("#555555", "#D55E00", BLUE, "#009E73", "#CC79A7", "#E69F00")
_DASHES = (":", "-", "--", "-.", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)))
BANDS = "Training episodes: mean over n seeds, with its 95% bootstrap interval"
WIDTH = 7.0  # inches: the text of a page


def lines(first: int = 0) -> list[dict[str, Any]]:
    """Return 36 ways to draw a line, from the ``first`` on. The very first is for a baseline."""
    pairs = ((_COLOURS[i % 6], _DASHES[(i + i // 6) % 6]) for i in range(first, 36))
    return [{"color": colour, "linestyle": dashes} for colour, dashes in pairs]


def panels(rows: int, columns: int, title: str = BANDS, **shared: Any) -> tuple[Figure, list[Any]]:
    size = (WIDTH if columns > 1 else 6.2, 1.0 + (2.4 if rows == 1 else 1.8) * rows)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def curves(axes: Any, arms: Mapping[str, pd.DataFrame], measure: str, first: int = 0) -> None:
    """Draw ``measure`` by step for each arm, with the ``lines`` from ``first`` on."""
    for (label, runs), line in zip(arms.items(), lines(first), strict=False):
        if runs.empty:
            continue
        seeds = runs.pivot(index="step", columns="seed", values=measure).ffill().dropna()
        line |= {"marker": "o"} if len(seeds) == 1 else {}
        axes.plot(seeds.mean(axis=1), label=f"{label} (n = {seeds.shape[1]})", **line)
        axes.fill_between(seeds.index, *_band(seeds), color=line["color"], alpha=0.15, linewidth=0)
    steps_axis(axes)


def run_curve(axes: Any, curve: pd.Series, **line: Any) -> None:
    """Draw one metric of a run against its steps."""
    axes.plot(curve, **{"color": BLUE} | line)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)


def steps_axis(axes: Any) -> None:
    axes.set(xlabel="Environment steps", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params("x", nbins=4)


def legend(figure: Figure, axes: Any, columns: int = 3) -> Figure:
    """Name the lines of a panel, or of a list of panels, in which their seeds may differ."""
    handles, seeds = {}, collections.defaultdict[str, set[str]](set)
    for panel in axes if isinstance(axes, list) else [axes]:
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            name, _, count = label.partition(" (n = ")
            handles[name] = handle
            seeds[name] |= {count.removesuffix(")")} - {""}
    labels = [f"{name} (n = {' or '.join(sorted(n))})" if n else name for name, n in seeds.items()]
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=columns)
    return figure


def legend_beside(axes: Any) -> None:
    """Name the lines of a panel, whose labels may be long."""
    labels = [textwrap.fill(line.get_label(), 45, max_lines=5) for line in axes.lines]
    axes.legend(axes.lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))


def save_png(figure: Figure, path: Path, dpi: int = 110) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=dpi)


def save(figure: Figure, stem: Path) -> None:
    """Write a PNG and a PDF. The same data give the same bytes."""
    save_png(figure, stem.with_suffix(".png"), dpi=160)
    figure.set_layout_engine("none")  # it would only repeat its work
    with replacing(stem.with_suffix(".pdf")) as file:
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})


def _band(seeds: pd.DataFrame) -> Any:
    from scipy.stats import bootstrap

    if seeds.shape[1] == 1:
        return seeds.iloc[:, 0], seeds.iloc[:, 0]
    options = {"n_resamples": 2000, "method": "percentile", "rng": np.random.default_rng(0)}
    return bootstrap((seeds.to_numpy(),), np.mean, axis=1, **options).confidence_interval
