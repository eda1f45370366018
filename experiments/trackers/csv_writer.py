import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text


class CSVWriter:
    """Writes one row per update. A cell is empty where there was nothing to measure."""

    def __init__(self, path: Path) -> None:
        self._path, self._columns, self.rows = path, ["step"], 0

    def truncate(self, keep: int) -> list[dict[str, float]]:
        """Drop all but the first ``keep`` rows, and return those."""
        self.rows = keep if self._path.exists() else 0
        rows = self._read() if self.rows else []
        try:
            history = [{k: float(v) for k, v in row.items() if v} for row in rows]
        except ValueError:
            raise self._damaged() from None
        self._rewrite(rows)
        return history

    def write(self, row: Mapping[str, float]) -> None:
        if new := [name for name in row if name not in self._columns]:
            rows = self._read()
            self._columns += new
            self._rewrite(rows)
        cells = {k: f"{v:.0f}" if v == int(v) else f"{v:.6g}" for k, v in row.items()}
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(cells)
        self.rows += 1

    def sync(self) -> None:
        """Force the rows onto the disk, before a checkpoint counts them."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        """The file is only open during a call."""

    def _read(self) -> list[dict[str, str]]:
        try:
            with self._path.open(newline="", encoding="utf-8-sig") as file:
                reader = csv.DictReader(file)
                rows = list(itertools.islice(reader, self.rows))
                self._columns = list(reader.fieldnames or [])
        except (UnicodeDecodeError, csv.Error):
            raise self._damaged() from None
        ragged = any(None in row or None in row.values() for row in rows)
        if ragged or len(rows) < self.rows or "step" not in self._columns:
            raise self._damaged()
        return rows

    def _rewrite(self, rows: Iterable[Mapping[str, str]]) -> None:
        # Quotes keep a spreadsheet from splitting a name at a semicolon or a tab.
        plain = all(re.fullmatch(r"[\w/*+-]+", name) for name in self._columns)
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL).writerow(
            self._columns
        )
        csv.DictWriter(text, self._columns).writerows(rows)
        write_text(self._path, text.getvalue())

    def _damaged(self) -> ShapingError:
        return ShapingError(
            f"{self._path} lacks rows that the checkpoint counts on, or was saved in another form. "
            "Restore it from a copy, or move it aside to continue without its history."
        )
