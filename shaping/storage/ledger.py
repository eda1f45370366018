"""The calls of a costly reward. Each is on disk before it is made, so no crash can hide one."""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Iterator
from typing import Any

from shaping.utils.files import cache_folder

REMEMBERED = 4096  # labels. Beyond that, every second one is forgotten.
PACE = 0.25  # what is left of a budget falls as the samples to the power of minus this
_TABLE = "CREATE TABLE IF NOT EXISTS calls (number INTEGER PRIMARY KEY, label TEXT)"


class Ledger:
    """Rations calls, and keeps their labels. Its copies share its file, and so its budget.

    Attributes:
        labels: JSON data.
        samples: How many things could have been labelled.
    """

    def __init__(self, share: float, budget: int | None) -> None:
        self._share, self._budget, self._name = share, budget, secrets.token_hex(16)
        self.labels: list[Any] = []
        self.samples = self.calls = 0
        self._credit = 0.0

    def grant(self, new: int, most: int) -> range:
        """Count ``new`` samples, and return the numbers of up to ``most`` calls that may follow."""
        self.samples += new
        with self._file() as file:
            self._catch_up(file)
            count = min(most, int(self._share * self.samples) - self.calls)
            if self._budget is not None:
                left = self._budget - self.calls
                self._credit += PACE * left * new / max(self.samples, 1)
                count = min(count, left, int(self._credit))
            granted = range(self.calls, self.calls + max(count, 0))
            file.executemany("INSERT INTO calls VALUES (?, NULL)", zip(granted, strict=True))
        self.calls, self._credit = granted.stop, (self._credit - len(granted)) % 1
        return granted

    def record(self, labels: dict[int, Any]) -> None:
        """Keep the results of calls, by their numbers."""
        self._remember(list(labels.values()))
        with self._file() as file:
            rows = [(json.dumps(label), number) for number, label in labels.items()]
            file.executemany("UPDATE calls SET label = ? WHERE number = ?", rows)

    def snapshot(self) -> dict[str, Any]:
        counts = {"samples": self.samples, "calls": self.calls, "credit": self._credit}
        return {"name": self._name, "labels": list(self.labels)} | counts

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._name, self.labels = bytes.fromhex(snapshot["name"]).hex(), list(snapshot["labels"])
        self.samples, self.calls = snapshot["samples"], snapshot["calls"]
        self._credit = snapshot["credit"]
        with self._file() as file:
            self._catch_up(file)

    def _catch_up(self, file: sqlite3.Connection) -> None:
        """Take in the calls that were made after the snapshot, or by a copy."""
        later = "SELECT number, label FROM calls WHERE number >= ? ORDER BY number"
        for number, label in file.execute(later, [self.calls]):
            self.calls = number + 1
            self._remember([json.loads(label)] if label else [])

    def _remember(self, labels: list[Any]) -> None:
        self.labels += labels
        if len(self.labels) > REMEMBERED:
            self.labels = self.labels[::2]

    @contextlib.contextmanager
    def _file(self) -> Iterator[sqlite3.Connection]:
        (folder := cache_folder() / "costly").mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(folder / f"{self._name}.db", 60)) as file, file:
            file.execute("BEGIN IMMEDIATE")
            file.execute(_TABLE)
            yield file
