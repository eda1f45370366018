"""Where on its grid the agent has been in training, and ``visits.png``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shaping.utils.errors import ShapingError

PANELS = 4
MAX_SIDE = 512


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

    def document(self) -> dict[str, Any]:
        return {"span": self._span, "counts": self._counts.tolist()}

    def draw(self, folder: Path, steps: int, title: str) -> None:
        """Draw a map for each span, unless the task has no grid."""
        if not self._counts.any():
            return
        from matplotlib import colormaps
        from matplotlib.colors import LogNorm
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        from experiments.plots.style import save_png

        spans, height, width = self._counts.shape
        columns = min(spans, 2 if width > 2 * height else PANELS)
        rows, side = -(-spans // columns), 11 / max(columns, 2)
        size = side * columns + 1, rows * (side * np.clip(height / width, 0.25, 1.5) + 0.4) + 0.6
        figure = Figure(figsize=size, layout="constrained")
        colours = colormaps["viridis"].with_extremes(bad="#eeeeee")
        scale = LogNorm(1, max(2, self._counts.max()))
        for i, counts in enumerate(self._counts):
            axes = figure.add_subplot(rows, columns, i + 1)
            image = axes.imshow(np.ma.masked_equal(counts, 0), colours, scale)
            axes.set_title(f"{i * self._span:,} to {min((i + 1) * self._span, steps):,}", size=10)
            for axis in axes.xaxis, axes.yaxis:
                axis.set_major_locator(MaxNLocator(6, integer=True))
        figure.colorbar(image, ax=figure.axes, label="visits (grey: none)", shrink=0.8)
        figure.suptitle(f"{title}\nVisits by training steps", size=11, parse_math=False)
        save_png(figure, folder / "visits.png")

    def _grow(self, *shape: int) -> None:
        missing = np.maximum(np.subtract(shape, self._counts.shape), 0)
        if missing.any():
            self._counts = np.pad(self._counts, [(0, more) for more in missing])
