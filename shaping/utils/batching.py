"""Control flow over a batch of environments, which stays cheap when it is mapped over seeds."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

from shaping.utils.pytree import Array, Tree


def where(mask: Array, chosen: Array, other: Array) -> Array:
    """Do ``jnp.where``, but in NumPy if no argument is JAX's."""
    on_host = all(isinstance(x, np.ndarray | float) for x in (mask, chosen, other))
    return (np if on_host else jnp).where(mask, chosen, other)


def select(mask: jax.Array, new: Tree, old: Tree) -> Tree:
    """Take the rows of ``new`` where ``mask``, and elsewhere those of ``old``."""
    return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(mask, new, old), new, old)


def if_any(mask: jax.Array, work: Callable[[], Tree], otherwise: Tree) -> Tree:
    """Return ``work()``, which matters only where ``mask``. A CPU skips it if that is nowhere.

    A GPU always does it, because to choose a branch it would wait for the host.
    """
    if jax.default_backend() != "cpu":
        return work()
    return jax.lax.cond(anywhere(mask), work, lambda: otherwise)


@custom_vmap
def anywhere(mask: jax.Array) -> jax.Array:
    """Like ``mask.any()``, but under ``vmap`` one answer serves all copies.

    On a predicate that differs between copies, ``cond`` runs both of its branches and
    ``while_loop`` copies its whole state in each turn.
    """
    return mask.any()


@anywhere.def_vmap
def _over_all_copies(size: int, mapped: list[bool], mask: jax.Array) -> tuple[jax.Array, bool]:
    return anywhere(mask), False
