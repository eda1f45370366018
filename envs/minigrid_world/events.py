"""Captions of what a step did, in the same words on the host and in compiled code."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

from envs.minigrid_world import cells
from shaping.core.features import Choice
from shaping.utils.pytree import Array


def caption(action: int, before: int, after: int) -> str:
    """Describe a step by its action, and by the cell ahead of the agent before and after it."""
    return _describe(action, after if action == Actions.drop else before, before != after)


def event(action: Array, before: Array, after: Array) -> Array:
    """Return the number of the same caption, in compiled code. 0 is the empty caption."""
    subject = jnp.where(action == Actions.drop, after, before) % cells.SYMBOLS
    return jnp.asarray(_catalogue()[1])[action, subject, (before != after).astype(int)]


def captioned(number: Array) -> Choice:
    return Choice(number, _catalogue()[0])


def _describe(action: int, cell: int, changed: bool) -> str:
    kind, state = cells.kind(cell), cells.door_state(cell)
    thing = f"the {IDX_TO_COLOR.get(cells.colour(cell))} {IDX_TO_OBJECT.get(kind)}"
    if action == Actions.forward and kind in (cells.GOAL, cells.LAVA):
        return "You reach the goal." if kind == cells.GOAL else "You step into lava and die."
    if action in (Actions.pickup, Actions.drop) and changed and cells.is_portable(cell):
        return f"You {'pick up' if action == Actions.pickup else 'drop'} {thing}."
    if action == Actions.toggle and changed and kind in (cells.DOOR, cells.BOX):
        verb = {cells.LOCKED: "unlock", cells.OPEN: "close"}.get(state, "open")
        return f"You {verb if kind == cells.DOOR else 'open'} {thing}."
    if action == Actions.toggle and state == cells.LOCKED:
        return f"{thing.capitalize()} is locked."
    return ""


@functools.cache
def _catalogue() -> tuple[tuple[str, ...], np.ndarray]:
    """Return every caption, and the number of each by its action, its subject and any change."""
    numbers, table = {"": 0}, np.zeros((len(Actions), cells.SYMBOLS, 2), np.int32)
    for action, cell, changed in itertools.product(*map(range, table.shape)):
        if cells.colour(cell) in IDX_TO_COLOR and cells.kind(cell) in IDX_TO_OBJECT:
            text = _describe(action, cell, bool(changed))
            table[action, cell, changed] = numbers.setdefault(text, len(numbers))
    return tuple(numbers), table
