"""Running mean and variance, for everything that is standardised."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct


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
        """Add the rows of ``batch`` where ``mask``. The past weighs at most ``horizon`` rows."""
        weights = jnp.ones(len(batch)) if mask is None else mask.astype(jnp.float32)
        rows = weights.sum()
        mean = jnp.tensordot(weights, batch, 1) / jnp.maximum(rows, 1)
        variance = jnp.tensordot(weights, (batch - mean) ** 2, 1) / jnp.maximum(rows, 1)
        count = jnp.minimum(self.count, horizon) + rows
        new, shift = rows / jnp.maximum(count, 1), mean - self.mean
        return self.replace(
            mean=self.mean + new * shift,
            variance=(1 - new) * self.variance + new * variance + new * (1 - new) * shift**2,
            count=count,
        )

    def standardize(self, x: jax.Array) -> jax.Array:
        return (x - self.mean) / self.std
