"""Labels on disk, shared between runs."""

import contextlib
import glob
import re
import socket
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from shaping.utils.errors import JudgeError
from shaping.utils.files import cache_folder, check_format

FORMAT = 1
_NETWORKED = re.compile(
    r"nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|panfs|weka|afs|afp|webdav|fuse\.(?!.*overlay)"
)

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
_LABELS_OF = (
    "SELECT caption, score FROM labels JOIN questions ON question = id "
    "WHERE model IN (?, ?) AND (prompt, goal) = (?, ?)"
)


def default_path() -> Path:
    return cache_folder() / "labels.sqlite"


def is_networked(path: Path) -> bool:
    """Whether a file is on a network file system, whose locks SQLite cannot trust."""
    import psutil  # which `import shaping` must not need: on Linux it imports `resource`

    path = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    return bool(mount and _NETWORKED.match(mount.fstype.lower()))


class LabelCache:
    """The scores that one model gave under one prompt and goal, in a SQLite file.

    Threads and processes may share the file. A caption's first score is final. On a network file
    system each machine writes a file of its own, and starts from the others' labels. Labels that
    are stored under ``old_name``, another name of the same model, are taken over.
    """

    def __init__(
        self, path: Path, model: str, prompt: str, goal: str, old_name: str | None = None
    ) -> None:
        networked, self._old_name = is_networked(path), old_name
        self._path = path.with_stem(f"{path.stem}@{socket.gethostname()}") if networked else path
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_format(self._path, version, FORMAT)
            if version == 0:
                db.executescript(_SCHEMA)
            question = model, prompt, goal
            db.execute(
                "UPDATE OR IGNORE questions SET model = ? WHERE (model, prompt, goal) = (?, ?, ?)",
                (model, old_name, prompt, goal),
            )
            db.execute("INSERT OR IGNORE INTO questions VALUES (NULL, ?, ?, ?)", question)
            (self._question,) = db.execute(
                "SELECT id FROM questions WHERE (model, prompt, goal) = (?, ?, ?)", question
            ).fetchone()
        if networked:
            others = path.parent.glob(f"{glob.escape(path.stem)}@*{path.suffix}")
            for other in sorted({path, *others} - {self._path}):
                self.put(_read_other(other, model, old_name, prompt, goal))

    def adopt(self, model: str, prompt: str, goal: str, holds: Callable[[str], bool]) -> None:
        """If it has no labels yet, start with those of an earlier prompt that still hold."""
        with self._transaction() as db:
            if db.execute("SELECT 1 FROM labels WHERE question = ?", (self._question,)).fetchone():
                return
            earlier = db.execute(_LABELS_OF, (model, self._old_name, prompt, goal)).fetchall()
        self.put({caption: score for caption, score in earlier if holds(caption)})

    def get(self, captions: Iterable[str]) -> dict[str, float]:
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


def _read_other(path: Path, *question: str | None) -> dict[str, float]:
    """Read another machine's labels, if that works without locking or repairing its file."""
    address = f"{path.resolve().as_uri()}?immutable=1&mode=ro"
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(address, uri=True)) as db,
    ):
        if db.execute("PRAGMA user_version").fetchone() == (FORMAT,):
            return dict(db.execute(_LABELS_OF, question))
    return {}
