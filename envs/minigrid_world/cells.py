"""A grid cell as one integer. From the lowest bit: object, colour, door state, contents, marks.

The first three are minigrid's own numbers, and the contents, of a box, are three more. Marks single
out the objects that the task is about.
"""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from shaping.utils.pytree import Array

UNSEEN, EMPTY, WALL, FLOOR, DOOR, KEY, BALL, BOX, GOAL, LAVA = (
    OBJECT_TO_IDX[name]
    for name in ("unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava")
)
OPEN, CLOSED, LOCKED = (STATE_TO_IDX[name] for name in ("open", "closed", "locked"))

_COLOUR, _STATE, _CONTENTS, _MARKS = 4, 7, 9, 18  # the first bit of each
SYMBOLS = 1 << _CONTENTS  # cells that differ to the eye are different modulo this
OUTSIDE = WALL | COLOR_TO_IDX["grey"] << _COLOUR  # what lies beyond the edge

Marked: TypeAlias = Sequence[Collection[Any]]  # the minigrid objects that have each mark


def pack(thing: Any, marked: Marked = ()) -> int:
    """Return the cell of a minigrid object, or of None."""
    if thing is None:
        return EMPTY
    kind, colour, state = thing.encode()
    inside = pack(thing.contains) % SYMBOLS if kind == BOX else 0
    marks = sum((thing in things) << mark for mark, things in enumerate(marked))
    visible: int = kind | colour << _COLOUR | state << _STATE
    return visible | inside << _CONTENTS | marks << _MARKS


def kind(cell: Array) -> Array:
    return cell & 15


def colour(cell: Array) -> Array:
    return cell >> _COLOUR & 7


def door_state(cell: Array) -> Array:
    return cell >> _STATE & 3


def appearance(cell: Array) -> Array:
    """Return minigrid's three bytes for each cell, on a new last axis."""
    every = np.arange(SYMBOLS)
    table = np.stack([kind(every), colour(every), door_state(every)], axis=-1).astype(np.uint8)
    return (
        jnp.asarray(table).at[(cell & SYMBOLS - 1).astype(np.uint32)].get(mode="promise_in_bounds")
    )


def is_marked(cell: Array, mark: Array = 0) -> Array:
    return cell >> _MARKS + mark & 1 == 1


def contents(cell: Array) -> Array:
    return (cell >> _CONTENTS) % SYMBOLS


def with_door_state(cell: Array, state: Array) -> Array:
    return cell & ~(3 << _STATE) | state << _STATE


def is_opaque(cell: Array) -> Array:
    return (kind(cell) == WALL) | (door_state(cell) != OPEN)


def is_portable(cell: Array) -> Array:
    return (kind(cell) == KEY) | (kind(cell) == BALL) | (kind(cell) == BOX)
