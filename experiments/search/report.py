"""What a search shows: its list of policies, its pictures and its closing words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from agents.search.elites import Elites
from agents.search.records import Policies
from experiments.plots import style, tables
from experiments.runs.directories import SEARCH, RunDirectory


def title(config: Mapping[str, Any]) -> str:
    return f"env={config['env']['name']} method={config[SEARCH]['method']}"


def list_policies(path: Path, kept: Policies) -> None:
    kept = kept[np.lexsort((kept.ids, -kept.returns))]
    columns = {"policy": [f"policy-{i}" for i in kept.ids], "return": kept.returns}
    places = {f"descriptor_{i}": own for i, own in enumerate(kept.places.T)}
    tables.write_csv(path, pd.DataFrame(columns | places))


def draw(directory: RunDirectory, elites: Elites, heading: str, has_descriptor: bool) -> None:
    metrics = directory.read_metrics().set_index("evaluations")
    with matplotlib.rc_context(style.RC):
        figure, panels = style.panels(1, 2, heading)
        labels = {"coverage": "Share of the cells with a policy", "best_return": "Best return"}
        for axes, (measure, label) in zip(panels, labels.items(), strict=True):
            style.run_curve(axes, metrics[measure], marker="o" if len(metrics) == 1 else "")
            axes.set(xlabel="Evaluations", ylabel=label)
        style.save_png(figure, directory.path / "curves.png")
        figure = Figure(figsize=(6, 5), layout="constrained")
        entry = "Descriptor, entry" if has_descriptor else "Principal component"
        image = _draw_archive(figure.add_subplot(title=heading), elites, entry)
        figure.colorbar(image, label="Best return in the cell. An empty cell is white.")
        style.save_png(figure, directory.path / "archive.png")


def _draw_archive(axes: Any, elites: Elites, entry: str) -> Any:
    """Show the first two entries of the descriptor, with the best return over any others."""
    best = np.full(np.prod(elites.shape), np.nan)
    best[elites.grid.data("index")] = elites.grid.data("objective")
    best = np.fmax.reduce(best.reshape(*(*elites.shape, 1)[:2], -1), axis=2)
    extent = np.r_[elites.bounds.ravel(), 0, 1][:4]
    axes.set(xlabel=f"{entry} 0", ylabel=f"{entry} 1")
    axes.ticklabel_format(scilimits=(-3, 4))
    axes.yaxis.set_visible(len(elites.shape) > 1)
    axes.grid(False)
    return axes.imshow(best.T, origin="lower", extent=extent, aspect="auto", interpolation="none")


def text(summary: Mapping[str, Any], path: Path) -> str:
    success = summary["success_rate"]
    advice = f"To train that policy further, run with start={path}"
    if summary["policies"] > 1 and summary["best_return"] - summary["mean_return"] < 1e-9:
        advice = (
            "Every kept policy has the same return. Raise evaluations, or try a descriptor that "
            "changes on the way to the reward."
        )
    return (
        "\nAfter {evaluations:,} evaluations, the coverage is {coverage:.1%} and the best return "
        "is {best_return:.4g}.\nOn {eval_episodes} further episodes, {best_policy} has a mean "
        "return of {task_return:.4g}".format(**summary)
        + ("" if success is None else f", and succeeds in {success:.0%}")
        + f".\n{advice}\nResults are in {path}"
    )
