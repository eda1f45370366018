"""A grid cell as one integer. From the lowest bit: object, colour, door state, target, contents.

The first three are minigrid's own numbers. The target is the object that the task is about, and
the contents, of a box, are another cell.
"""

from typing import Any

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from shaping.contract import Array

UNSEEN, EMPTY, WALL, FLOOR, DOOR, KEY, BALL, BOX, GOAL, LAVA = (
    OBJECT_TO_IDX[name]
    for name in ("unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava")
)
OPEN, CLOSED, LOCKED = (STATE_TO_IDX[name] for name in ("open", "closed", "locked"))

_COLOUR, _STATE, _TARGET, _CONTENTS = 4, 7, 9, 10  # the first bit of each
SYMBOLS = 1 << _TARGET  # cells that differ to the eye are different modulo this
OUTSIDE = WALL | COLOR_TO_IDX["grey"] << _COLOUR  # what lies beyond the edge


def pack(thing: Any, target: Any = None) -> int:
    """Return the cell of a minigrid object, or of None."""
    if thing is None:
        return EMPTY
    kind, colour, state = thing.encode()
    inside = pack(thing.contains, target) if kind == BOX else 0
    visible: int = kind | colour << _COLOUR | state << _STATE
    return visible | (thing is target) << _TARGET | inside << _CONTENTS


def kind(cell: Array) -> Array:
    return cell & 15


def colour(cell: Array) -> Array:
    return cell >> _COLOUR & 7


def door_state(cell: Array) -> Array:
    return cell >> _STATE & 3


def appearance(cell: Array) -> Array:
    """Return minigrid's three bytes for each cell, on a new last axis."""
    shifts, masks = np.array([[0, _COLOUR, _STATE], [15, 7, 3]], np.int32)
    return (cell[..., None] >> shifts & masks).astype(np.uint8)


def is_target(cell: Array) -> Array:
    return cell >> _TARGET & 1 == 1


def contents(cell: Array) -> Array:
    return cell >> _CONTENTS


def with_door_state(cell: Array, state: Array) -> Array:
    return cell & ~(3 << _STATE) | state << _STATE


def is_opaque(cell: Array) -> Array:
    return (kind(cell) == WALL) | (door_state(cell) != OPEN)


def is_portable(cell: Array) -> Array:
    return (kind(cell) == KEY) | (kind(cell) == BALL) | (kind(cell) == BOX)
