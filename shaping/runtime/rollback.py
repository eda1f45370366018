"""Undoing, inside compiled code, a change of state that must not last."""

from typing import Any

import jax
import jax.numpy as jnp

from shaping.memory.tables import CountTable
from shaping.utils.pytree import Array, Tree


def all_finite(tree: Tree) -> Array:
    floats = filter(_is_float, jax.tree.leaves(tree))
    return jnp.array([jnp.isfinite(leaf).all() for leaf in floats], bool).all()


def stays_finite(new: Tree, old: Tree) -> Array:
    """Whether no finite number of ``old`` has become a NaN or an infinity. True if none changed."""
    sound = [
        (jnp.isfinite(after) | ~jnp.isfinite(before)).all()
        for after, before in zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
        if after is not before and _is_float(after)
    ]
    return jnp.array(sound).all() if sound else True


def only_if(sound: Array, new: Tree, old: Tree) -> Tree:
    """Return ``new``, or else ``old``.

    A count table keeps its visits either way. They did happen, and to be able to take them back
    would cost a copy of the table in every step.
    """

    def choose(after: Any, before: Any) -> Any:
        return after if after is before or _is_table(after) else jnp.where(sound, after, before)

    return jax.tree.map(choose, new, old, is_leaf=_is_table)


def _is_float(leaf: Array) -> bool:
    return bool(jnp.issubdtype(jnp.result_type(leaf), jnp.inexact))


def _is_table(node: Any) -> bool:
    return isinstance(node, CountTable)
