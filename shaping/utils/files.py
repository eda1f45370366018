"""Files that are written whole or not at all, and the versions of their formats."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import platformdirs
import yaml

from shaping.utils.errors import ShapingError, first_line


def cache_folder() -> Path:
    """Where labels, levels and compiled programs are kept between runs."""
    folder = os.environ.get("RL_SHAPING_CACHE") or platformdirs.user_cache_dir("rl-shaping")
    return Path(folder).expanduser()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of ``path`` once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def check_format(path: Path, version: int, newest: int) -> None:
    """Refuse what a later release wrote."""
    if version > newest:
        raise ShapingError(
            f"{path} has format {version}, and this release reads up to {newest}. "
            "Upgrade rl-shaping."
        )


@contextlib.contextmanager
def reading(path: Path, remedy: str = "Restore it from a copy.") -> Iterator[None]:
    """Report a stored file whose content is not what its format promises."""
    try:
        yield
    except ShapingError:
        raise
    except (LookupError, TypeError, ValueError, yaml.YAMLError) as error:
        raise ShapingError(f"{path} is damaged ({first_line(error)}). {remedy}") from error
