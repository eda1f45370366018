"""What methods with a guarantee must know of the learner: its discount, and where it stops."""

import warnings

import jax
import jax.numpy as jnp

from shaping.contract import DEFAULT_GAMMA, Array, Spec, Transition
from shaping.errors import ShapingError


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
            f"{method} takes your learner's discount to be {DEFAULT_GAMMA}, and with another it "
            "can change the optimal policy. State it: shaping.wrap(..., gamma=...).",
            stacklevel=1,
        )
    return stated[0] if stated else DEFAULT_GAMMA


def bootstrap_flags(spec: Spec) -> jax.Array:
    return jnp.full(spec.num_envs, spec.bootstraps)


def is_final(transition: Transition, bootstraps: jax.Array) -> jax.Array:
    """Whether the learner values ``s'`` at nothing. At a time limit it may bootstrap instead."""
    return jnp.where(bootstraps, transition.terminated, transition.done)


def difference(here: Array, there: Array, final: Array, gamma: Array) -> jax.Array:
    r""":math:`\gamma (1 - d) \Phi(s') - \Phi(s)`."""
    return jnp.where(final, 0.0, gamma * there) - here
