"""Maps of where the agent has been in training: on its grid, or along two entries."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shaping.utils.errors import ShapingError

PANELS = 4
MAX_SIDE = 512
BINS = 40


class Visits:
    """Counts each cell's visits in each span of steps. Spans merge in pairs when they run out."""

    def __init__(self, steps: int, stored: Mapping[str, Any] | None = None) -> None:
        self._span: int = stored["span"] if stored else -(-steps // PANELS)
        self._counts = np.array(stored["counts"] if stored else [[[0]]], np.int64)

    def add(self, step: int, cells: np.ndarray) -> None:
        """Count the columns and rows ``[..., 2]`` of a rollout that began at ``step``."""
        if cells.shape[-1] != 2 or cells.dtype.kind not in "iu" or cells.max() >= MAX_SIDE:
            raise ShapingError(
                f"info['grid_cell'] must be a column and a row: two integers below {MAX_SIDE}. "
                "Correct it, or leave it out."
            )
        x, y = cells[(cells >= 0).all(axis=-1)].T
        if not len(x):
            return
        while step // self._span >= 2 * PANELS:
            self._grow(2 * PANELS, 0, 0)
            self._counts, self._span = self._counts[::2] + self._counts[1::2], 2 * self._span
        self._grow(step // self._span + 1, int(y.max()) + 1, int(x.max()) + 1)
        np.add.at(self._counts[step // self._span], (y, x), 1)

    @property
    def has_grid(self) -> bool:
        return bool(self._counts.any())

    def document(self) -> dict[str, Any]:
        return {"span": self._span, "counts": self._counts.tolist()}

    def draw(self, path: Path, steps: int, title: str) -> None:
        _draw_maps(path, self._counts, self._span, steps, f"{title}\nVisits by training steps")

    def _grow(self, *shape: int) -> None:
        missing = np.maximum(np.subtract(shape, self._counts.shape), 0)
        if missing.any():
            self._counts = np.pad(self._counts, [(0, more) for more in missing])


def draw_entries(
    path: Path, entries: Mapping[str, np.ndarray], pair: list[int], steps: int, title: str
) -> None:
    """Map two columns of a run's ``Entries``."""
    (x, y), span = entries["values"][:, pair].T, -(-steps // PANELS)
    edges = np.arange(PANELS + 1) * span, _edges(y), _edges(x)
    counts, _ = np.histogramdd([entries["steps"], y, x], edges)
    title = f"{title}\nVisits by training steps, in a sample of {len(x):,} steps"
    labels = [f"entry {name}" for name in entries["names"][pair]]
    extent = *edges[2][[0, -1]], *edges[1][[0, -1]]
    _draw_maps(path, counts, span, steps, title, extent, labels)


def _edges(values: np.ndarray) -> np.ndarray:
    """Give each value its own bin, if there are few and they are evenly spaced."""
    distinct = np.unique(values)
    width = np.diff(distinct).min() if len(distinct) > 1 else max(1, abs(distinct[0]))
    bins = int(min(np.ptp(distinct) / width + 1.5, 2 * BINS + 1))
    if bins > 2 * BINS:
        return np.linspace(distinct[0], distinct[-1], BINS + 1)
    return np.linspace(distinct[0] - width / 2, distinct[-1] + width / 2, bins + 1)


def _draw_maps(
    path: Path,
    counts: np.ndarray,
    span: int,
    steps: int,
    title: str,
    extent: Any = None,
    labels: Sequence[str] = ("", ""),
) -> None:
    """Draw a map for each span of steps. Without an ``extent``, each is a grid of square cells."""
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    from experiments.plots.style import save_png

    spans, shape = len(counts), 1 if extent else counts.shape[1] / counts.shape[2]
    columns = min(spans, 2 if shape < 0.5 else PANELS)
    rows, side = -(-spans // columns), 11 / max(columns, 2)
    size = side * columns + 1, rows * (side * np.clip(shape, 0.25, 1.5) + 0.4) + 0.6
    colours = colormaps["viridis"].with_extremes(bad="#eeeeee")
    scale = LogNorm(1, max(2, counts.max()))
    place: dict[str, Any] = (
        {"extent": extent, "origin": "lower", "aspect": "auto"} if extent else {}
    )
    figure = Figure(figsize=size, layout="constrained")
    for i, own in enumerate(counts):
        axes = figure.add_subplot(rows, columns, i + 1)
        image = axes.imshow(np.ma.masked_equal(own, 0), colours, scale, **place)
        axes.set_title(f"{min(i * span, steps):,} to {min((i + 1) * span, steps):,}", size=10)
        for axis, label in zip([axes.xaxis, axes.yaxis], labels, strict=True):
            axis.set_major_locator(MaxNLocator(3 if extent else 6, integer=not extent))
            axis.set_label_text(label, parse_math=False)
        if extent:
            axes.tick_params("x", labelrotation=30)
            axes.label_outer()
    figure.colorbar(image, ax=figure.axes, label="visits (grey: none)", shrink=0.8)
    figure.suptitle(title, size=11, parse_math=False)
    save_png(figure, path)
