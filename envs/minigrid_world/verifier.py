"""BabyAI's instructions as arrays, and its verdict on a step.

An instruction is two stages, done in turn, of two clauses each, done in any order. The objects that
clause ``i`` describes have mark ``i``, and those that they must be put next to have mark ``4 + i``.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC
from minigrid.envs.babyai.core import verifier

from envs.minigrid_world import cells, levels
from shaping.utils.pytree import Array

NOTHING, GO_TO, OPEN, PICK_UP, PUT_NEXT = range(5)
_VERBS: dict[type, int] = {
    verifier.GoToInstr: GO_TO,
    verifier.OpenInstr: OPEN,
    verifier.PickupInstr: PICK_UP,
    verifier.PutNextInstr: PUT_NEXT,
}
_SLOTS = np.arange(4).reshape(2, 2)


class BabyAILevel(NamedTuple):
    """A BabyAI level.

    Attributes:
        verbs: ``[stage, clause]``.
        strict: The same; whether opening or picking up a wrong object fails the episode.
    """

    level: levels.Level
    held: Array
    max_steps: Array
    verbs: Array
    strict: Array


def read(world: Any) -> BabyAILevel:
    clauses = [clause for stage in _stages(world.instrs) for clause in _clauses(stage)]
    subjects = [_described(clause, "desc") + _described(clause, "desc_move") for clause in clauses]
    marked = subjects + [_described(clause, "desc_fixed") for clause in clauses]
    return BabyAILevel(
        levels.read(world, marked),
        np.int32(cells.pack(world.carrying, marked)),
        np.int32(world.max_steps),
        np.array([_VERBS.get(type(clause), NOTHING) for clause in clauses], np.int32)[_SLOTS],
        np.array([getattr(clause, "strict", False) for clause in clauses])[_SLOTS],
    )


def _stages(instruction: Any) -> tuple[Any, Any]:
    if isinstance(instruction, verifier.BeforeInstr):
        return instruction.instr_a, instruction.instr_b
    if isinstance(instruction, verifier.AfterInstr):
        return instruction.instr_b, instruction.instr_a
    return instruction, None


def _clauses(stage: Any) -> tuple[Any, Any]:
    return (stage.instr_a, stage.instr_b) if isinstance(stage, verifier.AndInstr) else (stage, None)


def _described(clause: Any, role: str) -> list[Any]:
    return getattr(clause, role).obj_set if hasattr(clause, role) else []


class StepEvent(NamedTuple):
    """What a step did.

    Attributes:
        ahead: The ``x`` and ``y`` that the agent now faces.
        front: The cell there.
        places: The grid as it was at the last attempt to drop. Only then does BabyAI look where
            the described objects are.
    """

    action: Array
    held_before: Array
    held: Array
    ahead: Array
    front: Array
    places: Array


def verify(verbs: Array, strict: Array, done: Array, deed: StepEvent) -> tuple[Array, Array]:
    """Return which clauses are now ``done``, and whether the step has failed the episode."""
    action, held_before, held, (x, y), front, places = deed
    dx, dy = np.transpose(DIR_TO_VEC)
    beside = places.at[y + dy, x + dx].get(mode="clip")[:, None, None]
    toggles = (action == Actions.toggle) & (cells.kind(front) == cells.DOOR)
    picks = (action == Actions.pickup) & (held != cells.EMPTY)
    drops = (action == Actions.drop) & (held == cells.EMPTY)
    meets = {
        GO_TO: cells.is_marked(places[y, x], _SLOTS),
        OPEN: toggles & ~cells.is_opaque(front) & cells.is_marked(front, _SLOTS),
        PICK_UP: picks & (held_before == cells.EMPTY) & cells.is_marked(held, _SLOTS),
        PUT_NEXT: drops
        & cells.is_marked(held_before, _SLOTS)
        & cells.is_marked(beside, 4 + _SLOTS).any(axis=0),
    }
    met = jnp.select([verbs == verb for verb in meets], list(meets.values()), True)
    wrong = strict & ~met & ((verbs == OPEN) & toggles | (verbs == PICK_UP) & picks)
    first = done[0] | met[0]
    # The step that completes the first stage may complete the second too, but cannot fail it.
    failed = jnp.where(done[0].all(), wrong[1], wrong[0]).any()
    return jnp.stack([first, done[1] | met[1] & first.all()]), failed
