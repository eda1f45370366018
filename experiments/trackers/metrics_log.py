"""A run's metrics, as ``metrics.csv`` and as TensorBoard events."""

import csv
import io
import itertools
import math
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text


class MetricsLog:
    """One row an update. A cell is empty where there was nothing to measure.

    Args:
        keep: The rows that the run's checkpoint vouches for. Whatever follows them, whole or
            torn, came from steps that will be trained again, and is dropped.
    """

    def __init__(self, folder: Path, keep: int = 0) -> None:
        self._path = folder / "metrics.csv"
        if not self._path.exists():
            keep = 0
        self._columns, rows = self._read(keep) if keep else (["step"], [])
        if len(rows) < keep or any(None in row or None in row.values() for row in rows):
            raise self._damaged()
        try:
            numbers = [{k: float(v) for k, v in row.items() if v} for row in rows]
        except ValueError:
            raise self._damaged() from None
        self.rows = len(rows)
        self._rewrite(rows)
        events = folder / "tensorboard"
        shutil.rmtree(events, ignore_errors=True)  # written again, from the rows that stand
        self._events = EventFileWriter(str(events), max_queue_size=1000, flush_secs=10)
        for row in numbers:
            self._add_events(row)

    def append(self, row: Mapping[str, float]) -> None:
        row = {name: value for name, value in row.items() if math.isfinite(value)}
        if new := [name for name in row if name not in self._columns]:
            rows = self._read(self.rows)[1]
            self._columns += new
            self._rewrite(rows)
        cells = {k: f"{v:.0f}" if v == int(v) else f"{v:.6g}" for k, v in row.items()}
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(cells)
        self.rows += 1
        self._add_events(row)

    def sync(self) -> None:
        """Put the rows on disk, before a checkpoint vouches for them."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._events.close()

    def _read(self, count: int) -> tuple[list[str], list[dict[str, Any]]]:
        try:
            with self._path.open(newline="", encoding="utf-8-sig") as file:
                reader = csv.DictReader(file)
                rows = list(itertools.islice(reader, count))
                columns = list(reader.fieldnames or [])
        except (UnicodeDecodeError, csv.Error):
            raise self._damaged() from None
        if "step" not in columns:
            raise self._damaged()
        return columns, rows

    def _rewrite(self, rows: Iterable[Mapping[str, str]]) -> None:
        text = io.StringIO()
        # A spreadsheet that separates by semicolons or tabs would start a cell inside such a name.
        plain = all(re.fullmatch(r"[\w/*+-]+", name) for name in self._columns)
        csv.writer(text, quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL).writerow(
            self._columns
        )
        csv.DictWriter(text, self._columns).writerows(rows)
        write_text(self._path, text.getvalue())

    def _add_events(self, row: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "step"]
        event = Event(wall_time=time.time(), step=int(row["step"]), summary={"value": values})
        self._events.add_event(event)

    def _damaged(self) -> ShapingError:
        return ShapingError(
            f"{self._path} lacks rows that the checkpoint counts on, or was saved in another form. "
            "Restore it from a copy, or move it aside to go on without its history."
        )
