"""A sweep's ``study.db``, which SQLite itself writes only where its locks can be trusted."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from shaping.judges.cache import is_networked
from shaping.utils.files import replacing


class StudyFile:
    """On a network file system, SQLite works on a local copy, which then replaces the file.

    Otherwise a dashboard might miss the writer's lock, and undo half of a change.

    Attributes:
        working: The file for SQLite to open.
    """

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self._path = self.working = path
        if is_networked(path):
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            self.working = Path(folder, path.name)
            for file in path, _journal(path):
                if file.exists():
                    shutil.copyfile(file, Path(folder, file.name))

    def save(self) -> None:
        if self.working != self._path:
            with contextlib.closing(sqlite3.connect(self.working)) as database:
                content = database.serialize()
            with replacing(self._path) as file:
                file.write(content)
            _journal(self._path).unlink(missing_ok=True)


def _journal(path: Path) -> Path:
    """A killed writer leaves this, from which SQLite undoes its last change."""
    return path.with_name(f"{path.name}-journal")
