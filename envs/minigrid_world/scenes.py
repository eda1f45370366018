"""Captions of what the agent carries and faces, in the same words on the host and compiled."""

import functools

import jax.numpy as jnp
import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

from envs.minigrid_world import cells
from shaping.core.features import Choice
from shaping.utils.pytree import Array


def caption(held: int, front: int) -> str:
    return _describe(_name(held), _name(front))


def captioned(held: Array, front: Array) -> Choice:
    """Return the same caption, in compiled code."""
    captions, numbers, count = _catalogue()
    load, sight = jnp.asarray(numbers)[jnp.array([held, front]) % cells.SYMBOLS]
    return Choice(load * count + sight, captions)


def _describe(held: str, front: str) -> str:
    sentences = {"carry": held, "face": front}
    return " ".join(f"You {verb} the {thing}." for verb, thing in sentences.items() if thing)


def _name(cell: int) -> str:
    kind, colour = cells.kind(cell), IDX_TO_COLOR.get(cells.colour(cell))
    if not colour or not (cells.is_portable(cell) or kind == cells.DOOR):
        return ""
    is_open = kind == cells.DOOR and cells.door_state(cell) == cells.OPEN
    return f"{'open ' * is_open}{colour} {IDX_TO_OBJECT[kind]}"


@functools.cache
def _catalogue() -> tuple[tuple[str, ...], np.ndarray, int]:
    """Return the captions by what is held and faced, each cell's number, and their count."""
    names = [_name(cell) for cell in range(cells.SYMBOLS)]
    things = sorted(set(names), key=lambda name: (name.endswith("door"), name))
    loads = [thing for thing in things if not thing.endswith("door")]
    captions = tuple(_describe(held, front) for held in loads for front in things)
    return captions, np.array([*map(things.index, names)], np.int32), len(things)
