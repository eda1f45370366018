"""Guards that move reward to earlier steps, and so rewrite whole rollouts.

If an episode spans two rollouts, a correction in the second keeps its discounted return unchanged.
"""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp

from shaping.core.contract import Extras, Spec, State, Streams, Transition, static
from shaping.core.discounting import agreed_gamma
from shaping.core.features import Feature, Source, number, numbers
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Traits
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Fraction


class Rewriter(ShaperWrapper):
    """Rewrites the reward ``x`` of ``inner``, with one number ``[B]`` carried between rollouts.

    Attributes:
        gamma: The agent's discount, which the runner supplies.
    """

    guard: ClassVar[str]

    gamma: Fraction | None = None

    def rewrite(
        self, x: Array, carried: Array, rollout: Transition, extras: Extras
    ) -> tuple[Array, Array]:
        """Return ``y``, and what to carry."""
        raise NotImplementedError

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, needs=frozenset({"rollouts"}), head=None)

    def bind(self, spec: Spec) -> Self:
        self.refuse_needs(self.guard, but=self.needs)
        return super().bind(spec).replace(gamma=agreed_gamma(self.guard, self.gamma, spec.gamma))

    def init(self, key: jax.Array, spec: Spec) -> State:
        own = State({}, {"carried": jnp.zeros(spec.num_envs)})
        return with_inner(own, self.inner.init(key, spec))

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        inner, streams = self.inner.relabel(inner_of(state), self.seen(rollout), streams, extras)
        x = streams.get(self.name, jnp.zeros_like(rollout.reward))
        y, carried = self.rewrite(x, state.episodic["carried"], rollout, extras)
        return with_inner(State(state.shared, {"carried": carried}), inner), {self.name: y}


class Delta(Rewriter, stored_as="Delta"):
    r""":math:`y_t = x_t - \gamma x_{t+1}`, with nothing after the end (Gao et al., 2024).

    The return from each step is then its own ``x``, which no later loop can raise.
    """

    guard = "delta"

    def bind(self, spec: Spec) -> Self:
        return super().bind(spec).warn_of_guarantee(self.guard)

    def rewrite(
        self, x: Array, carried: Array, rollout: Transition, extras: Extras
    ) -> tuple[Array, Array]:
        following = jnp.concatenate([x[1:], jnp.zeros_like(x[:1])])
        y = x - jnp.where(rollout.done, 0.0, jnp.asarray(self.gamma) * following)
        return y.at[0].add(-carried * x[0]), 1.0 - rollout.done[-1]


class Redistribute(Rewriter, stored_as="Redistribute"):
    r"""Moves a share :math:`\beta` of the last step's reward ``R`` earlier (Chan et al., 2024).

    .. math:: y_t = \beta \, a_t \, \gamma^{T-1-t} R

    Attributes:
        credit: A function of a ``Transition``, or an ``info`` key, to which ``a`` is
            proportional. By default it is uniform.
        task: Whether ``R`` includes the task's reward.
    """

    guard = "redistribute"

    beta: Fraction = 0.5
    credit: Source | None = static(None)
    task: bool = static(False)

    def traits(self) -> Traits:
        return super().traits().replace(policy_invariant=self.inner.traits().policy_invariant)

    def signals(self) -> dict[str, Tree]:
        return {"credit": Feature(self.credit, number, True, 0.0, numbers)} if self.credit else {}

    def rewrite(
        self, x: Array, carried: Array, rollout: Transition, extras: Extras
    ) -> tuple[Array, Array]:
        done, gamma = jnp.asarray(rollout.done), jnp.asarray(self.gamma)
        credit = abs(rollout.next_features["credit"]) if self.credit else jnp.ones_like(x)

        def add_up(before: Array, now: Tree) -> tuple[Array, Array]:
            so_far = before + now[0]  # in the episode, and in its part within this rollout
            return jnp.where(now[1], 0.0, so_far), so_far

        def spread(later: Array, now: Tree) -> tuple[Array, Array]:
            return (jnp.where(now[1], now[0], gamma * later),) * 2

        after, sums = jax.lax.scan(add_up, jnp.stack([carried, 0 * carried]), (credit, done))
        last = x + self.task * extras.task_reward
        rate = jnp.where(done & (sums[:, 0] > 0), self.beta * last / sums[:, 0], 0.0)
        _, rates = jax.lax.scan(spread, 0 * carried, (rate, done), reverse=True)
        return x + credit * rates - rate * sums[:, 1], after[0]
