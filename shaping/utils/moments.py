"""Running mean and variance, for everything that is standardised."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shaping.utils.pytree import Array

LARGEST = 2.0**65  # above any 64-bit integer, and a little above the root of the largest float32
_FARTHEST = 2.0**63  # of a deviation that is squared


def is_present(x: Array) -> Array:
    """Which entries are measurements. NaN, infinity and what cannot be squared are missing."""
    return abs(x * np.float32(1)) <= LARGEST


def or_zero(x: Array) -> Array:
    """Return ``x`` with zero for its missing entries."""
    return jnp.where(is_present(x), x, 0) if jnp.issubdtype(x.dtype, jnp.floating) else x


def present_in(batch: Array, mask: Array) -> Array:
    """Which entries of ``batch`` are present, in the rows where ``mask``."""
    return is_present(batch) & jnp.expand_dims(mask, range(1, batch.ndim))


def mean_square(deviations: jax.Array, present: Array) -> jax.Array:
    """Average each column's squares over the rows in which it is ``present``, without overflow."""
    rows = jnp.maximum(jnp.sum(present, axis=0), 1)
    return jnp.where(present, _square(deviations) / rows, 0).sum(axis=0)


def _square(deviation: jax.Array) -> jax.Array:
    return deviation.clip(-_FARTHEST, _FARTHEST) ** 2


class Moments(struct.PyTreeNode):
    """The mean and variance of a stream of batches (Chan, Golub and LeVeque, 1979)."""

    mean: jax.Array
    variance: jax.Array
    count: jax.Array

    @classmethod
    def create(cls, shape: tuple[int, ...] = ()) -> Self:
        """Start as the identity transform, which the first batch replaces."""
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    @property
    def std(self) -> jax.Array:
        return jnp.sqrt(self.variance + 1e-8)

    def update(
        self, batch: jax.Array, mask: jax.Array | None = None, horizon: float = jnp.inf
    ) -> Self:
        """Add the rows of ``batch`` where ``mask``, but for their missing entries.

        The past weighs at most ``horizon`` rows.
        """
        batch = jnp.asarray(batch, self.mean.dtype)
        present = is_present(batch) if mask is None else present_in(batch, mask.astype(bool))
        total, rows = jnp.where(present, batch, 0).sum(axis=0), present.sum(0, batch.dtype)
        mean = total / jnp.maximum(rows, 1)
        variance = mean_square(batch - mean, present)
        past = jnp.minimum(self.count, horizon)
        new, shift = rows / jnp.maximum(past + rows, 1), mean - self.mean
        return self.replace(
            mean=self.mean + new * shift,
            variance=(1 - new) * self.variance + new * variance + new * (1 - new) * _square(shift),
            count=past + rows.max(initial=0),
        )

    def standardize(self, x: jax.Array) -> jax.Array:
        return (x - self.mean) / self.std
