"""A guard that makes any bonus policy-invariant."""

import math
from typing import Annotated, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Traits
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree

MAX_FACTOR = 1000.0


class Invariant(ShaperWrapper, stored_as="Invariant"):
    r"""GRM (Forbes et al., 2024), which is PBIM if no episode is longer than the delay ``D``.

    .. math:: F_t = b_t - b_{t - D} / \gamma^D

    An episode's last step gives no bonus, and subtracts all pending ones. The record is ``F``.

    Attributes:
        centered: Whether to subtract the running mean of ``b`` first.
        gamma: The agent's discount. By default the runner's or ``wrap``'s, or else 0.99.
    """

    delay: Annotated[int, Field(ge=1, le=10_000)] = static(1)
    centered: bool = static(False)
    gamma: Annotated[float, Field(gt=0, le=1)] | None = None

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, policy_invariant=True, head=None)

    def bind(self, spec: Spec) -> Self:
        self.refuse_needs("invariant")
        gamma = agreed_gamma("invariant", self.gamma, spec.gamma)
        if gamma**self.delay < 1 / MAX_FACTOR:
            longest = int(math.log(MAX_FACTOR) / -math.log(gamma)) if gamma else 0
            remedy = f"Set the delay to {longest} or less" if longest else "Raise gamma"
            raise ShapingError(
                f"With gamma={gamma}, a delay of {self.delay} would subtract over "
                f"{MAX_FACTOR:.0f} times each bonus. {remedy}."
            )
        return super().bind(spec).replace(gamma=gamma)

    def init(self, key: jax.Array, spec: Spec) -> State:
        debts = jnp.zeros((spec.num_envs, self.delay))
        own = State({"bonuses": Moments.create()}, {"debts": debts})
        return with_inner(own, self.inner.init(key, spec))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        state = super().reset(state, mask, obs, features)
        debts = jnp.where(mask[:, None], 0.0, state.episodic["debts"])
        return state.replace(episodic=state.episodic | {"debts": debts})

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        inner, streams, _ = self.inner.step(inner_of(state), transition)
        bonus, moments = jnp.asarray(sum(streams.values())), state.shared["bonuses"]
        if self.centered:
            bonus, moments = bonus - moments.mean, moments.update(bonus, transition.valid)
        pending = state.episodic["debts"] / self.gamma  # the oldest first
        reward = jnp.where(transition.done, -pending.sum(axis=1), bonus - pending[:, 0])
        debts = jnp.concatenate([pending[:, 1:], bonus[:, None]], axis=1)
        debts = jnp.where(transition.valid[:, None], debts, state.episodic["debts"])
        return with_inner(State({"bonuses": moments}, {"debts": debts}), inner), reward

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.asarray(record)
