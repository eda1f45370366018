"""Banks of levels from minigrid's own generators, so that a compiled reset is one lookup."""

import contextlib
import hashlib
import importlib.metadata
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
from tqdm import tqdm

from envs.minigrid_world import cells
from shaping import storage
from shaping.contract import Array
from shaping.errors import ShapingError, first_line

LAYOUT = 1  # the version of `Level` and of `cells`
MAX_CELLS = 2**28  # 1 GiB


class Level(NamedTuple):
    """How an episode starts. A bank is one of these with a leading axis on each field.

    Attributes:
        grid: ``[height, width]`` cells.
        position: The agent's ``x`` and ``y``.
    """

    grid: Array
    position: Array
    direction: Array


def read(world: Any, target: str | None) -> Level:
    """Copy the present state of a real environment, whose attribute ``target`` is its target."""
    wanted = getattr(world, target) if target else None
    grid = [cells.EMPTY if cell is None else cells.pack(cell, wanted) for cell in world.grid.grid]
    parts = np.reshape(grid, (world.height, world.width)), world.agent_pos, world.agent_dir
    return Level(*(np.array(part, np.int32) for part in parts))


def generate(world: Any, target: str | None, seeds: Iterable[int]) -> Level:
    """Return the bank of the levels that ``reset`` makes from ``seeds``."""
    levels = []
    for seed in seeds:
        try:
            world.reset(seed=seed)
        except Exception as error:  # a bad argument can fail anywhere in the generator
            raise ShapingError(
                f"minigrid cannot generate this level. {first_line(error)}. Check its arguments."
            ) from error
        levels.append(read(world, target))
    return Level(*map(np.array, zip(*levels, strict=True)))


def bank(world: Any, target: str | None, size: int) -> Level:
    """Return the levels of the seeds below ``size``, from the cache if it holds them whole."""
    if size * world.width * world.height > MAX_CELLS:
        most = MAX_CELLS // (world.width * world.height)
        raise ShapingError(
            f"{size} levels would take over 1 GiB. Set env.levels to {most} or less."
        )
    recipe = {
        "layout": LAYOUT,
        "versions": {name: importlib.metadata.version(name) for name in ("minigrid", "numpy")},
        "generator": [world.spec.entry_point, _arguments(world), size],
    }
    path = _path(world.spec.name, recipe["generator"])
    if levels := _stored(path, recipe):
        return levels
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path.with_suffix(".lock")).acquire()
    except OSError as error:
        raise ShapingError(
            f"Cannot keep levels in {path.parent} ({error.strerror}). "
            "Set RL_SHAPING_CACHE to a folder that you can write to."
        ) from error
    with lock:  # runs that start together generate them once
        if not (levels := _stored(path, recipe)):
            pace = 1 if sys.stderr.isatty() else 30
            seeds = tqdm(range(size), "generate levels, once", delay=1, mininterval=pace)
            levels = generate(world, target, seeds)
            storage.save(path, levels._asdict(), {"recipe": recipe})
        return levels


def overlap(world: Any, target: str | None, size: int, seeds: Sequence[int]) -> float:
    """Return the share of the levels of ``seeds`` that the bank holds too, start included."""

    def fingerprints(levels: Level) -> list[int]:
        starts = zip(*levels, strict=True)
        return [hash(b"".join(part.tobytes() for part in start)) for start in starts]

    known = set(fingerprints(bank(world, target, size)))
    return float(np.mean([mark in known for mark in fingerprints(generate(world, target, seeds))]))


def _stored(path: Path, recipe: Any) -> Level | None:
    with contextlib.suppress(OSError, ShapingError, KeyError, TypeError):
        archive = storage.load(path)
        if archive.document["recipe"] == recipe:
            return Level(**archive.arrays)
    return None


def _arguments(world: Any) -> str:
    return repr(sorted(world.spec.kwargs.items()))


def _path(name: str, generator: Any) -> Path:
    digest = hashlib.blake2b(repr(generator).encode(), digest_size=8).hexdigest()
    return storage.cache_folder() / "levels" / f"{name}-{digest}.npz"
