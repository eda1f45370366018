"""What methods with a guarantee must know of the learner: its discount, and where it stops."""

import dataclasses
import warnings

import jax
import jax.numpy as jnp

from shaping.core.contract import DEFAULT_GAMMA, Shaper, Spec, Transition
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array


def agreed_gamma(method: str, own: float | None, learners: float | None) -> float:
    """Return the discount that either states, and refuse two that differ."""
    stated = [gamma for gamma in (own, learners) if gamma is not None]
    if stated and abs(stated[0] - stated[-1]) > 1e-7:
        raise ShapingError(
            f"{method} uses gamma={own} but the learner uses {learners}, which can change the "
            f"optimal policy. Pass gamma={learners} to {method}, or leave it out."
        )
    if not stated:
        warnings.warn(
            f"{method} takes your learner's discount to be {DEFAULT_GAMMA}, unless that is a "
            "stable-baselines3 model. With another discount it can change the optimal policy. "
            "State it: shaping.wrap(..., gamma=...).",
            stacklevel=1,
        )
    return stated[0] if stated else DEFAULT_GAMMA


def with_discount(shaper: Shaper, gamma: float) -> Shaper:
    """Return a bound shaper with ``gamma`` wherever it assumes the learner's discount."""

    def change(node: object) -> object:
        return with_discount(node, gamma) if isinstance(node, Shaper) else node

    def is_part(node: object) -> bool:
        return isinstance(node, Shaper) and node is not shaper

    if not shaper.traits().discounts:
        return shaper
    changed: Shaper = jax.tree.map(change, shaper, is_leaf=is_part)
    has_own = any(field.name == "gamma" for field in dataclasses.fields(shaper))
    return changed.replace(gamma=gamma) if has_own else changed


def bootstrap_flags(spec: Spec) -> jax.Array:
    return jnp.full(spec.num_envs, spec.bootstraps)


def is_final(transition: Transition, bootstraps: jax.Array) -> jax.Array:
    """Whether the learner values ``s'`` at nothing. At a time limit it may bootstrap instead."""
    return jnp.where(bootstraps, transition.terminated, transition.done)


def difference(here: Array, there: Array, final: Array, gamma: Array) -> jax.Array:
    r""":math:`\gamma (1 - d) \Phi(s') - \Phi(s)`."""
    return jnp.where(final, 0.0, gamma * there) - here
