"""A cache of slow, reproducible results, shared between runs."""

import contextlib
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.files import cache_folder
from shaping.utils.pytree import Tree


def path_of(kind: str, name: str, recipe: Any) -> Path:
    """Return where the result of ``recipe``, which is JSON data, belongs."""
    digest = hashlib.blake2b(json.dumps(recipe, sort_keys=True).encode(), digest_size=8)
    return cache_folder() / kind / f"{name}-{digest.hexdigest()}"


@contextlib.contextmanager
def making(path: Path) -> Iterator[None]:
    """Wait for any other process that is making ``path``, and keep the next ones waiting."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = _acquired(filelock.FileLock(f"{path}.lock", fallback_to_soft=False), path)
        except OSError:  # a network file system may have no locks. A lease also ends on a kill
            held = _acquired(filelock.SoftFileLease(f"{path}.lease"), path)
    except OSError as error:
        raise ShapingError(
            f"Cannot keep {path.parent.name} in {path.parent} ({error.strerror}). "
            "Set RL_SHAPING_CACHE to a folder that you can write to."
        ) from error
    with held:
        yield


def _acquired(lock: filelock.BaseFileLock, path: Path) -> contextlib.AbstractContextManager[Any]:
    try:
        return lock.acquire(timeout=0)
    except filelock.Timeout:
        print(f"Waiting for another process to make {path}", file=sys.stderr)
        return lock.acquire()


def archive(
    kind: str, name: str, recipe: Any, make: Callable[[], tuple[Tree, dict[str, Any]]]
) -> archives.Archive:
    """Return the arrays and the document of ``make``, from the cache if they are intact."""
    path = Path(f"{path_of(kind, name, recipe)}.npz")
    recipe = json.loads(json.dumps(recipe))
    if kept := _load_if_intact(path, recipe):
        return kept
    with making(path):
        if not _load_if_intact(path, recipe):
            arrays, document = make()
            archives.save(path, arrays, document | {"recipe": recipe})
        return archives.load(path)


def _load_if_intact(path: Path, recipe: Any) -> archives.Archive | None:
    with contextlib.suppress(OSError, ShapingError):
        if (kept := archives.load(path)).document.get("recipe") == recipe:
            return kept
    return None
