"""MiniGrid's line of sight, with each row of the view as the bits of an integer."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from shaping.utils.pytree import Array

WIDEST_VIEW = 9  # the table has 4 ** width entries


def visible(opaque: jax.Array) -> jax.Array:
    """Return which cells of a view ``[across, ahead]`` are seen from the middle of its last row."""
    size = len(opaque)
    bits = 1 << np.arange(size, dtype=np.int32)[:, None]
    clear = jnp.where(opaque, 0, bits).sum(axis=0)
    table = jnp.asarray(_spread(size))
    entering, rows = jnp.int32(1 << size // 2), []
    for row in reversed(range(size)):
        passing = table.at[entering << size | clear[row]].get(mode="promise_in_bounds")
        rows.append(entering | passing)
        entering = passing
    return jnp.stack(rows[::-1]) & bits != 0


@functools.cache
def _spread(size: int) -> np.ndarray:
    """Tabulate where light leaves a row, by where it enters and which cells are clear.

    Light runs along the row through clear cells. Each of those lights its two neighbours, and the
    three cells beyond them in the next row.
    """

    def widen(row: Array) -> Array:
        return (row | row << 1 | row >> 1) % 2**size

    entering, clear = np.divmod(np.arange(4**size, dtype=np.int32), 2**size)
    lit = entering & clear
    for _ in range(size):
        lit = widen(lit) & clear
    return widen(lit)
