"""Any observation as a point, and a ruler that measures between points in the agent's steps."""

import dataclasses
import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnasium import Space

from shaping.core.contract import static
from shaping.nn.encoders import axis_of_rows, from_start, holds_pixels, symbol_ranges
from shaping.utils.moments import Moments, or_zero
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import leaves, zeros

MOST = 1024  # coordinates of one array. A larger array is averaged in blocks.
CODE = 16  # coordinates of a lone symbol, so that no two of its values are close by chance
NO_UNIT = -1.0  # the weight of a coordinate that has had only one value. Any other is a step away.
WINDOW = 100_000  # steps that a ruler's statistics cover


def coordinates(space: Space[Any], obs: Tree) -> jax.Array:
    """Return the points ``[N, D]`` of a batch of observations."""
    return jnp.concatenate(jax.tree.leaves(jax.tree.map(_of_array, leaves(space), obs)), axis=1)


def _of_array(space: Space[Any], x: Array) -> jax.Array:
    x = jnp.asarray(x)
    if ranges := symbol_ranges(space):
        x = _codes(from_start(x.reshape(len(x), -1), ranges[0]))
    x = or_zero(x).astype(jnp.float32)
    if holds_pixels(space):
        rows = 1 + axis_of_rows(x.shape[1:])
        side = math.ceil(math.sqrt(math.prod(x.shape[1:]) / MOST))
        x = _block_means(_block_means(x, rows, side), rows + 1, side)
    else:
        x = x.reshape(len(x), -1)
        x = _block_means(x, 1, math.ceil(x.shape[1] / MOST))
    return x.reshape(len(x), -1)


def _codes(symbols: jax.Array) -> jax.Array:
    """Give each value of each symbol ``[N, K]`` arbitrary coordinates, since they have no order."""
    copies = max(1, CODE // symbols.shape[1])
    symbols = jnp.repeat(symbols, copies, axis=1).astype(jnp.uint32)
    word = symbols * np.uint32(0x9E3779B9) + np.arange(symbols.shape[1], dtype=np.uint32)
    for multiplier in np.array([0x85EBCA6B, 0xC2B2AE35], np.uint32):
        word = (word ^ word >> 15) * multiplier
    return (word >> 8) / (2**24 * math.sqrt(copies))


def _block_means(x: jax.Array, axis: int, size: int) -> jax.Array:
    size = max(1, min(size, x.shape[axis]))
    x = jnp.pad(x, [(0, -n % size * (i == axis)) for i, n in enumerate(x.shape)])
    return x.reshape(*x.shape[:axis], -1, size, *x.shape[axis + 1 :]).mean(axis + 1)


@dataclasses.dataclass(frozen=True)
class _Layout:
    """What the space says of each coordinate.

    Attributes:
        units: Equal for coordinates that are measured alike: all symbols, or one image or grid.
        can_be_noise: False for a few symbols, which look like noise if every step changes them.
    """

    units: tuple[int, ...]
    can_be_noise: tuple[bool, ...]

    @classmethod
    def of(cls, space: Space[Any]) -> Self:
        units: list[int] = []
        can_be_noise: list[bool] = []
        for part in jax.tree.leaves(leaves(space)):
            size = jax.eval_shape(functools.partial(_of_array, part), zeros(part, 1)).shape[1]
            is_symbolic, first = symbol_ranges(part) is not None, len(units) + 1
            is_grid = holds_pixels(part) or (len(part.shape) > 1 and part.dtype.kind != "f")
            own = [first] * size if is_grid else range(first, first + size)
            units += [0] * size if is_symbolic else own
            can_be_noise += [not is_symbolic or size > CODE] * size
        return cls(tuple(units), tuple(can_be_noise))

    @property
    def stands_alone(self) -> np.ndarray:
        """Whether each coordinate is a number with a unit of its own."""
        units = np.array(self.units)
        return np.bincount(units)[units] == 1

    def pooled(self, x: jax.Array) -> jax.Array:
        """Replace the numbers of coordinates that have one unit by their sum."""
        units = np.array(self.units)
        return jax.ops.segment_sum(x, units, len(units) + 1)[units]


class Ruler(struct.PyTreeNode):
    r"""Weighs each coordinate by how long the agent takes to change it.

    .. math:: w = \sqrt{V} / D

    ``D`` is the mean square of a coordinate's change in one step, and ``V`` that of its distance
    from where its episode began. Of this, :math:`1 / \sqrt{D}` removes the unit, and
    :math:`\sqrt{V / D}` favours a position over a velocity. The coordinates of an image or a grid
    share one weight, as do all symbols. Constants, clocks and noise get none.

    Attributes:
        moments: Of the step, its size, whether there was one, the distance from the start, and
            the point: ``[5, D]``.
    """

    moments: Moments
    layout: _Layout = static()

    @classmethod
    def create(cls, space: Space[Any]) -> Self:
        layout = _Layout.of(space)
        mean, variance = jnp.zeros((2, 5, len(layout.units)))
        return cls(Moments(mean, variance, jnp.zeros(())), layout)

    @property
    def size(self) -> int:
        return self.moments.mean.shape[1]

    def observe(self, start: Array, here: Array, there: Array, valid: Array) -> Self:
        step = there - here
        batch = jnp.stack([step, abs(step), step != 0, there - start, there], axis=1)
        return self.replace(moments=self.moments.update(batch, valid, WINDOW))

    def weights(self) -> jax.Array:
        """Return ``w``, scaled so that a step has a mean square length of 1."""
        mean, variance = self.moments.mean, self.moments.variance
        step, _, _, spread, _ = variance + mean**2
        moves = variance[0] > 1e-4 * step  # unlike a constant, or a clock whose steps are all alike
        idle = self._is_noise() | self._is_counter()
        idle &= (moves & ~idle).any()
        kept = ~idle & (moves | (step == 0))  # a pixel that has never changed counts, too
        step, spread = (self.layout.pooled(jnp.where(kept, x, 0)) for x in (step, spread))
        weights = jnp.where(kept & (step > 0), jnp.sqrt(spread / step) * jax.lax.rsqrt(step), 0)
        length = jnp.linalg.norm(weights * jnp.sqrt(variance[0] + mean[0] ** 2))
        unknown = (step == 0) & (variance[4] <= (1e-6 * mean[4]) ** 2)
        return jnp.where(unknown, NO_UNIT, weights / jnp.where(length > 0, length, 1))

    def _is_noise(self) -> jax.Array:
        """Whether a coordinate is drawn afresh, in most steps or now and then.

        The difference of two draws has a mean square of twice their variance, and its squared mean
        size is 0.5 to 0.67 of that. A flag, or a pixel that a sprite passes, jumps as far, but
        seldom and always by the same amount.
        """
        mean, variance = self.moments.mean, self.moments.variance
        step, (_, size, share, _, _) = variance[0] + mean[0] ** 2, mean
        always = (step > 1.5 * variance[4]) & (size**2 > 0.35 * step)
        at_times = (abs(step / (share * variance[4]) - 2) < 0.4) & (
            abs(size**2 / (share * step) - 0.57) < 0.17
        )
        return always & np.array(self.layout.can_be_noise) | at_times & self.layout.stands_alone

    def _is_counter(self) -> jax.Array:
        """Whether a number changes often and only one way, as a game's turn or its fuel does."""
        step, size, share, _, _ = self.moments.mean
        return (abs(step) > 0.999 * size) & (share > 0.1) & self.layout.stands_alone
