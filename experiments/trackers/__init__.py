"""Where a run's metrics are logged: its own files, from which a tracker may be fed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from experiments.trackers.csv_writer import CSVWriter
from experiments.trackers.tensorboard_writer import TensorBoardWriter


class Writer(Protocol):
    def write(self, row: Mapping[str, float]) -> None:
        """Record the ``"step"`` of one update, and its metrics."""

    def close(self) -> None: ...


class MetricsLog:
    """Sends each update's finite metrics to every writer.

    It keeps the first ``keep`` rows of ``metrics.csv``, which the run's checkpoint counted. Later
    rows came from steps that will be trained again.
    """

    def __init__(self, folder: Path, keep: int = 0) -> None:
        self.csv = CSVWriter(folder / "metrics.csv")
        history = self.csv.truncate(keep)
        self._writers: list[Writer] = [self.csv, TensorBoardWriter(folder / "tensorboard", history)]

    def write(self, row: Mapping[str, float]) -> None:
        row = {name: value for name, value in row.items() if math.isfinite(value)}
        for writer in self._writers:
            writer.write(row)

    def close(self) -> None:
        for writer in self._writers:
            writer.close()
