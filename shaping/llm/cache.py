"""Labels on disk, shared between runs."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from shaping.errors import JudgeError
from shaping.storage import cache_folder, check_format

FORMAT = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS questions (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL, prompt TEXT NOT NULL, goal TEXT NOT NULL,
    UNIQUE (model, prompt, goal));
CREATE TABLE IF NOT EXISTS labels (
    question INTEGER NOT NULL REFERENCES questions, caption TEXT NOT NULL, score REAL NOT NULL,
    PRIMARY KEY (question, caption)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def default_path() -> Path:
    return cache_folder() / "labels.sqlite"


class LabelCache:
    """The scores that one model gave under one prompt and goal, in a SQLite file.

    Any number of threads and processes may share the file. A caption's first score stands.
    """

    def __init__(self, path: Path, model: str, prompt: str, goal: str) -> None:
        self._path = path
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_format(path, version, FORMAT)
            if version == 0:
                db.executescript(_SCHEMA)
            question = model, prompt, goal
            db.execute("INSERT OR IGNORE INTO questions VALUES (NULL, ?, ?, ?)", question)
            (self._question,) = db.execute(
                "SELECT id FROM questions WHERE (model, prompt, goal) = (?, ?, ?)", question
            ).fetchone()

    def get(self, captions: Iterable[str]) -> dict[str, float]:
        """Return the scores of those captions that have one."""
        query = "SELECT caption, score FROM labels WHERE question = ? AND caption = ?"
        with self._transaction() as db:
            db.execute("BEGIN")  # one lock for all the look-ups
            return dict(
                row for text in captions for row in db.execute(query, (self._question, text))
            )

    def put(self, scores: Mapping[str, float]) -> None:
        rows = [(self._question, caption, score) for caption, score in scores.items()]
        with self._transaction() as db:
            db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)", rows)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as db, db:
                yield db
        except (sqlite3.Error, OSError) as error:
            raise JudgeError(
                f"The label cache {self._path} cannot be used: {error}. "
                "Move it aside, or name another file in the shaper's cache setting."
            ) from error
