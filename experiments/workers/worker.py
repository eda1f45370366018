"""What a launcher's workers offer, and the whole run that one can do."""

import contextlib
import shutil
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

from experiments.cli.command_line import warn_briefly
from experiments.runs import directories
from experiments.trainer import launch
from shaping.utils.errors import ShapingError, first_line

T = TypeVar("T")


class WorkerLost(Exception):
    """The worker's process, or its machine, died during a call."""


class Worker(Protocol):
    """One process, which keeps its modules' state between calls."""

    def call(self, function: Callable[..., T], *arguments: Any) -> T: ...

    def train(self, arguments: Mapping[str, Any], path: Path) -> str | None:
        """Do ``train``, so that the run ends up at ``path`` on the caller's disk."""

    def close(self) -> None:
        """End the process, even during a call."""


def train(arguments: Mapping[str, Any], path: Path) -> str | None:
    """Start or continue a run, with its output in ``log_of(path)``. Return why it failed, if so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (begun := directories.RunDirectory(path).config_file.exists()):
        shutil.rmtree(path, ignore_errors=True)  # it may have been killed as it began
    with (
        log_of(path).open("a", buffering=1, errors="backslashreplace") as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
        warnings.catch_warnings(),  # or else only a worker's first run would give each
    ):
        warn_briefly()
        try:
            status = launch.train(
                {"resume": str(path)} if begun else {**arguments, "out": str(path)}
            )
        except Exception as error:  # this runs the user's code
            return describe(error)
    return "It was stopped by a signal." if status else None


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.log")


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, ShapingError) else first_line(error)
