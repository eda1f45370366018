r"""Two gradients of an outer objective :math:`J(\theta)` by a reward's parameters :math:`\phi`."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import optax

from shaping.methods.learned.bilevel import Series
from shaping.utils.pytree import Tree

MAX_GROWTH = 10  # of the series' last term over its first

Outer: TypeAlias = Callable[[Tree], jax.Array]


def through_update(
    update: Callable[[Tree], tuple[Tree, Tree]], outer: Outer, phi: Tree
) -> tuple[Tree, Tree]:
    r"""Differentiate :math:`J(\theta'(\phi))`, through all the steps that ``update`` takes.

    ``update`` returns :math:`\theta'` and a result, which is returned beside the gradient.
    """

    def objective(phi: Tree) -> tuple[jax.Array, Tree]:
        theta, result = update(phi)
        return outer(theta), result

    return jax.grad(objective, has_aux=True)(phi)


def implicit(
    inner: Callable[[Tree, Tree], jax.Array], outer: Outer, theta: Tree, phi: Tree, series: Series
) -> Tree:
    r"""Differentiate :math:`J` where ``theta`` maximises ``inner``, whose gradient is ``g``.

    .. math:: \frac{dJ}{d\phi} = -v^\top H^{-1} \frac{\partial g}{\partial \phi}, \quad
        -H^{-1} \approx \eta \sum_{k=0}^K (I + \eta H)^k

    The result is NaN if the series diverges. A library's conjugate gradients would not do: they
    need a definite ``H``, which a network's is not. Truncating the series acts as damping.
    """
    g, v = jax.grad(inner), jax.grad(outer)(theta)
    _, hessian_times = jax.linearize(lambda theta: g(theta, phi), theta)

    def add_term(_: int, sums: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
        term = optax.tree.add_scale(sums[0], series.step, hessian_times(sums[0]))
        return term, optax.tree.add(sums[1], term)

    last, total = jax.lax.fori_loop(0, series.terms, add_term, (v, v))
    converges = optax.tree.norm(last) <= MAX_GROWTH * optax.tree.norm(v)
    p = optax.tree.scale(jnp.where(converges, series.step, jnp.nan), total)
    return jax.vjp(lambda phi: g(theta, phi), phi)[1](p)[0]
