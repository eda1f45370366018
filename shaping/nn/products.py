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
    on_cpu = jax.default_backend() == "cpu"
    return g @ kernel.T, _by_a_copy(*rows) if on_cpu else rows[0].T @ rows[1]


def _by_a_copy(x: jax.Array, g: jax.Array) -> jax.Array:
    """Return ``x.T @ g``. XLA is quicker if it has stored a transpose than if it reads one."""
    stored = jax.lax.optimization_barrier
    return stored(x.T) @ g if x.size < 4 * g.size else stored(stored(stored(g.T) @ x).T)


product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)


def _dense_product(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return product(x, kernel)


Dense = functools.partial(nn.Dense, dot_general=_dense_product)
