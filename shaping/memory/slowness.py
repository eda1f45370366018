"""Spreads under which a position tells observations apart, and a velocity or noise hardly does."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.memory.coordinates import MOST, Ruler
from shaping.nn.encoders import holds_pixels
from shaping.utils.moments import or_zero
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import leaves

LEAST_SHARE = 0.01  # of the slowest entry's weight, in case the first steps mislead


def favouring_slow_entries(
    space: Space[Any], old: Tree, new: Tree, here: Tree, there: Tree, valid: Array
) -> Tree:
    """Widen the spread of each measurement as far as a ``Ruler`` discounts it on these steps.

    ``old`` and ``new`` are the ``Moments`` of each part of ``space``, before and after the steps.
    Only a run's first spreads are changed.
    """
    parts = jax.tree.leaves(leaves(space))
    layout: Any = jax.tree.structure(leaves(space))
    old, new, here, there = map(layout.flatten_up_to, (old, new, here, there))
    sizes = {
        i: math.prod(part.shape)
        for i, part in enumerate(parts)
        if new[i] and part.dtype.kind == "f" and not holds_pixels(part)
    }
    if not 1 < (total := sum(sizes.values())) <= MOST:
        return layout.unflatten(new)

    def joined(read: Any) -> jax.Array:
        return jnp.hstack([jnp.reshape(or_zero(read(i)), (-1, n)) for i, n in sizes.items()])

    points = joined(lambda i: new[i].mean), joined(here.__getitem__), joined(there.__getitem__)
    ruler = Ruler.create(spaces.Box(-np.inf, np.inf, (total,))).observe(*points, valid)
    spreads = jnp.sqrt(joined(lambda i: new[i].variance)[0])
    shares = jnp.maximum(ruler.weights(), 0) * spreads
    is_first = ~joined(lambda i: old[i].variance).any() & (shares.max() > 0)
    shares = jnp.where(is_first, jnp.maximum(shares / shares.max(), LEAST_SHARE), 1)
    for i, share in zip(sizes, jnp.split(shares, np.cumsum([*sizes.values()])[:-1]), strict=True):
        new[i] = new[i].replace(variance=new[i].variance / share.reshape(parts[i].shape) ** 2)
    return layout.unflatten(new)
