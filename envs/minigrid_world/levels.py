"""Banks of levels from minigrid's own generators, so that a compiled reset is one lookup."""

import contextlib
import importlib.metadata
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from tqdm import tqdm

from envs.minigrid_world import cells
from shaping.storage import caching
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import stack

LAYOUT = 3  # the version of `cells`, and of what a `Reader` returns
MAX_CELLS = 2**28  # 1 GiB

Reader: TypeAlias = Callable[[Any], Tree]  # copies the present state of a real environment


class Level(NamedTuple):
    """How an episode starts. A bank is one of these with a leading axis on each field.

    Attributes:
        grid: ``[height, width]`` cells.
        position: The agent's ``x`` and ``y``.
        mission: Its text, or in compiled code its number.
    """

    grid: Array
    position: Array
    direction: Array
    mission: Array


def read(world: Any, marked: cells.Marked = ()) -> Level:
    grid = [cells.EMPTY if cell is None else cells.pack(cell, marked) for cell in world.grid.grid]
    parts = np.reshape(grid, (world.height, world.width)), world.agent_pos, world.agent_dir
    return Level._make([*(np.array(part, np.int32) for part in parts), np.str_(world.mission)])


def with_target(attribute: str | None) -> Reader:
    """Read levels, and mark the object that this attribute of the real environment holds."""
    return lambda world: read(world, [[getattr(world, attribute)]] if attribute else ())


def generate(world: Any, reader: Reader, seeds: Iterable[int]) -> Tree:
    """Return the bank of the levels that ``reset`` makes from ``seeds``."""
    levels = []
    for seed in seeds:
        try:
            with contextlib.redirect_stdout(None):  # BabyAI reports each layout that it rejects
                world.reset(seed=seed)
        except Exception as error:  # a bad argument can fail anywhere in the generator
            raise ShapingError(
                f"minigrid cannot generate this level. {first_line(error)}. Check its arguments."
            ) from error
        levels.append(reader(world))
    return stack(levels)


def bank(world: Any, reader: Reader, size: int) -> Tree:
    """Return the levels of the seeds below ``size``, which are generated once."""
    if size * world.width * world.height > MAX_CELLS:
        most = MAX_CELLS // (world.width * world.height)
        raise ShapingError(
            f"{size} levels would take over 1 GiB. Set env.levels to {most} or less."
        )
    recipe = {
        "layout": LAYOUT,
        "versions": {name: importlib.metadata.version(name) for name in ("minigrid", "numpy")},
        "generator": [world.spec.entry_point, repr(sorted(world.spec.kwargs.items())), size],
    }

    def make() -> tuple[Tree, dict[str, Any]]:
        pace = 1 if sys.stderr.isatty() else 30
        seeds = tqdm(range(size), "generate levels, once", delay=1, mininterval=pace)
        return generate(world, reader, seeds), {}

    blank = jax.tree.map(lambda x: np.broadcast_to(x, (size, *x.shape[1:])), _first(world, reader))
    return caching.archive("levels", world.spec.name, recipe, make).fill(blank, np.asarray)


def numbered(levels: Level) -> tuple[Level, tuple[str, ...]]:
    """Return a bank with a number for each mission, and the texts of those numbers."""
    texts, numbers = np.unique(levels.mission, return_inverse=True)
    return levels._replace(mission=numbers.astype(np.int32)), tuple(texts.tolist())


def overlap(world: Any, reader: Reader, size: int, seeds: Sequence[int]) -> float:
    """Return the share of the levels of ``seeds`` that the bank holds too, start included."""

    def fingerprints(levels: Tree) -> list[int]:
        starts = zip(*jax.tree.leaves(levels), strict=True)
        return [hash(b"".join(part.tobytes() for part in start)) for start in starts]

    known = set(fingerprints(bank(world, reader, size)))
    return float(np.mean([mark in known for mark in fingerprints(generate(world, reader, seeds))]))


def _first(world: Any, reader: Reader) -> Tree:
    return generate(world, reader, [0])
