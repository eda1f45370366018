"""A ``scan`` that runs a method's networks on many steps at once.

A method scores one step at a time, because its memory may change with each. Most of the work,
such as embedding an observation, reads no memory, and is several times quicker on a large batch.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var

from shaping.utils.pytree import Tree

_PRODUCTS = {"dot_general", "conv_general_dilated", "custom_vjp_call"}


def batched_scan(step: Callable[[Tree, Tree], Tree], carry: Tree, xs: Tree, most: int) -> Tree:
    """Return ``jax.lax.scan(step, carry, xs)``, up to rounding.

    What depends on no earlier step is computed beforehand, for at most ``most`` steps at a time.
    """
    first = jax.tree.map(lambda x: x[0], xs)
    traced, outputs = jax.make_jaxpr(step, return_shape=True)(carry, first)
    whole, start, inputs = traced.jaxpr, jax.tree.leaves(carry), jax.tree.leaves(xs)
    size, length = len(start), len(inputs[0])
    changes = [new is not old for old, new in zip(whole.invars[:size], whole.outvars, strict=False)]
    ordered = _depending(whole, {v for v, c in zip(whole.invars, changes, strict=False) if c})
    batched = _depending(whole, {*whole.invars[size:]}) - ordered
    early = [e for e in whole.eqns if not e.effects and ordered.isdisjoint(e.outvars)]
    if not any(e.primitive.name in _PRODUCTS and batched & {*e.outvars} for e in early):
        return jax.lax.scan(step, carry, xs)

    late = [e for e in whole.eqns if e.effects or batched.isdisjoint(e.outvars)]
    read = [*(v for e in late for v in e.invars), *whole.outvars]
    handed = [*dict.fromkeys(v for v in read if isinstance(v, Var) and v in batched)]
    before = _part(traced, whole.invars, early, handed)
    after = _part(traced, [*whole.invars[:size], *handed], late, whole.outvars)

    def in_order(state: list[Any], given: list[Any]) -> Tree:
        results = after(*state, *given)
        return results[:size], results[size:]

    def some_steps(state: list[Any], batch: list[Any]) -> Tree:
        # Otherwise XLA moves parts out of the loop, and no longer sees that two calls are one.
        fixed, batch = jax.lax.optimization_barrier(([*map(_unless, changes, start)], batch))
        return jax.lax.scan(in_order, state, jax.vmap(lambda x: before(*fixed, *x))(batch))

    count = max(n for n in range(1, max(most, 1) + 1) if length % n == 0)
    state, ys = jax.lax.scan(
        some_steps, start, [x.reshape(-1, count, *x.shape[1:]) for x in inputs]
    )
    results = [*state, *(jax.lax.collapse(y, 0, 2) for y in ys)]
    return jax.tree.unflatten(jax.tree.structure(outputs), results)


def _depending(jaxpr: Jaxpr, found: set[Var]) -> set[Var]:
    """Add all that is computed from ``found``, or by a call to the host."""
    for equation in jaxpr.eqns:
        calls_host = equation.effects or "callback" in equation.primitive.name
        if calls_host or any(isinstance(v, Var) and v in found for v in equation.invars):
            found.update(equation.outvars)
    return found


def _part(
    traced: Any, inputs: list[Var], equations: list[JaxprEqn], outputs: list[Any]
) -> Callable[..., list[Any]]:
    part = traced.jaxpr.replace(invars=inputs, eqns=equations, outvars=outputs)
    return lambda *values: jax.core.eval_jaxpr(part, traced.consts, *values)


def _unless(unwanted: bool, value: Any) -> Any:
    return None if unwanted else value
