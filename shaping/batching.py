"""Control flow that stays cheap when a program is mapped over seeds."""

import jax
from jax.custom_batching import custom_vmap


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
