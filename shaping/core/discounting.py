"""What policy-invariant methods must know of the agent: its discount and its bootstrapping."""

import dataclasses
import math
import warnings

import jax
import jax.numpy as jnp

from shaping.core.contract import DEFAULT_GAMMA, Shaper, Spec, Transition
from shaping.utils.batching import where
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array


def agreed_gamma(method: str, own: float | None, agents: float | None) -> float:
    """Return the discount that either states, and refuse two that differ."""
    stated = [gamma for gamma in (own, agents) if gamma is not None]
    if stated and abs(stated[0] - stated[-1]) > 1e-7:
        raise ShapingError(
            f"{method} uses gamma={own} but the agent uses {agents}, which can change the "
            f"optimal policy. Pass gamma={agents} to {method}, or leave it out."
        )
    if not stated:
        warnings.warn(
            f"{method} assumes that your agent's discount is {DEFAULT_GAMMA}, unless it is a "
            "stable-baselines3 model. With another discount it can change the optimal policy. "
            "State it: shaping.wrap(..., gamma=...)."
        )
    return stated[0] if stated else DEFAULT_GAMMA


def bind_checked(shaper: Shaper, spec: Spec) -> Shaper:
    """Bind ``shaper``, and refuse it if its traits assume another discount than the agent's."""
    shaper = shaper.bind(spec)
    for name, stream in shaper.traits().streams.items():
        for gamma in stream.discounts:
            agreed_gamma(name, gamma, spec.gamma)
    return shaper


def with_discount(shaper: Shaper, gamma: float) -> Shaper:
    """Return a bound shaper with ``gamma`` wherever it assumes the agent's discount."""

    def change(node: object) -> object:
        return with_discount(node, gamma) if isinstance(node, Shaper) else node

    def is_part(node: object) -> bool:
        return isinstance(node, Shaper) and node is not shaper

    if not shaper.traits().discounts:
        return shaper
    changed: Shaper = jax.tree.map(change, shaper, is_leaf=is_part)
    has_own = any(field.name == "gamma" for field in dataclasses.fields(shaper))
    return changed.replace(gamma=gamma) if has_own else changed


def at_discount(shaper: Shaper, gamma: float) -> Shaper:
    """Do ``with_discount`` during training, or refuse a shaper that cannot follow."""
    changed = with_discount(shaper, gamma)
    fixed: list[object] = [jax.tree.structure(each) for each in (shaper, changed)]
    if fixed[0] != fixed[1] or set(changed.traits().discounts) - {gamma}:
        raise ShapingError(f"{shaper.traits().name} is made for one discount. Use a fixed one.")
    return changed


def grown(initial: float, final: float, progress: float) -> float:
    r"""The discount at a share ``x`` of its growth, inspired by Khetarpal et al. (2023).

    .. math:: \gamma = 1 - (1 - \gamma_0) / (1 + 100 x)^p

    The power ``p`` makes it arrive at the ``final`` one. From 0.9 to 0.99, it is one half.
    """
    if initial > final:
        raise ShapingError(f"The discount would fall from {initial} to {final}. Start lower.")
    power = math.log(max(1 - initial, 1e-4) / max(1 - final, 1e-4), 100)
    gamma = 1 - (1 - initial) / (1 + 100 * progress) ** power
    return final if progress >= 1 else min(round(gamma, 4), final)


def bootstrap_flags(spec: Spec) -> jax.Array:
    return jnp.full(spec.num_envs, spec.bootstraps)


def is_final(transition: Transition, bootstraps: jax.Array) -> jax.Array:
    """Whether the agent values ``s'`` at zero: at termination, or if it does not bootstrap."""
    return where(bootstraps, transition.terminated, transition.done)


def difference(here: Array, there: Array, final: Array, gamma: Array) -> jax.Array:
    r""":math:`\gamma (1 - d) \Phi(s') - \Phi(s)`."""
    return where(final, 0.0, gamma * there) - here
