"""Matrix products whose gradients are quick on the CPU."""

import functools
from typing import Any

import flax.linen as nn
import jax


@jax.custom_vjp
def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Return ``x @ kernel``, of ``[..., inputs]`` and ``[inputs, outputs]``."""
    return x @ kernel


def _backward(factors: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = factors
    rows = x.reshape(-1, x.shape[-1]), g.reshape(-1, g.shape[-1])
    of_kernel = jax.lax.platform_dependent(*rows, cpu=_by_a_copy, default=lambda x, g: x.T @ g)
    return g @ kernel.T, of_kernel


def _by_a_copy(x: jax.Array, g: jax.Array) -> jax.Array:
    """Return ``x.T @ g``. XLA is quicker if it has stored a transpose than if it reads one."""
    stored = jax.lax.optimization_barrier
    return stored(x.T) @ g if x.size < 4 * g.size else stored(stored(stored(g.T) @ x).T)


product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)


def _dense_product(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return product(x, kernel)


Dense = functools.partial(nn.Dense, dot_general=_dense_product)
