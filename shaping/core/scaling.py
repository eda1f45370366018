"""The one place where a bonus is normalised, weighted and decayed."""

from typing import Annotated, Literal, Self

import jax
import jax.numpy as jnp
from flax import struct

from shaping.core.contract import DEFAULT_GAMMA, Metrics, Spec, State, Transition, static
from shaping.core.payoff import Payoff, Trials, horizon_of
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Traits
from shaping.core.upgrades import Addition
from shaping.utils.moments import Moments, or_zero
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Positive, SweepRange

LIMIT = 10  # of a normalised bonus
RETURN_GAMMA = 0.99  # of the running sums, as in RND


class Clock(struct.PyTreeNode):
    """A count of steps, which neither overflows nor stalls as one 32-bit number would."""

    laps_and_rest: jax.Array

    @classmethod
    def create(cls) -> Self:
        return cls(jnp.zeros(2, jnp.int32))

    @property
    def steps(self) -> jax.Array:
        return self.laps_and_rest[0] * 2.0**20 + self.laps_and_rest[1]

    def advance(self, valid: jax.Array) -> Self:
        laps, rest = self.laps_and_rest
        more, rest = jnp.divmod(rest + jnp.sum(valid, dtype=jnp.int32), 2**20)
        return self.replace(laps_and_rest=jnp.stack([laps + more, rest]))


class Stake(Addition):
    """The size of the task's reward. A shaper that was saved without one has no ``horizon``."""

    payoff: Payoff
    horizon: jax.Array

    @property
    def unit(self) -> jax.Array:
        """A dense reward needs no bonus, so it can only make the bonus smaller."""
        step = abs(self.payoff.ordinary) + self.payoff.costs
        dense = jnp.where(step > 0, jnp.minimum(step, 1), 1)
        unit = jnp.where(self.payoff.is_dense, dense, self.payoff.unit(self.horizon))
        return jnp.where(self.horizon > 0, unit, 1)


class Scaled(ShaperWrapper):
    r"""The reward for the raw bonus ``b`` of ``inner``, after ``t`` steps.

    .. math:: w \, U \, 2^{-t / h} \, (b - c) / \sigma

    The statistics include the present step, so that even the first bonus is normalised.

    Attributes:
        weight: ``w``.
        unit: ``U``. With None, it is the return at stake in the task (see ``Payoff``).
        center: Whether ``c`` is the running mean of ``b``, or zero.
        normalize: Whether :math:`\sigma` is 1, the running root mean square of ``b - c``, or the
            running standard deviation of a discounted running sum of ``b``.
        half_life: ``h``, in steps of all environments together. None never decays.
        until: If set, the weight also falls in a straight line, to zero at this step.
        window: The number of steps that the statistics cover.
    """

    weight: Finite = 1.0
    unit: Positive | None = 1.0
    center: bool = static(False)
    normalize: Literal["none", "bonus", "return"] = static("bonus")
    half_life: Annotated[Positive | None, SweepRange(1e5, 1e8, log=True)] = None
    until: Positive | None = None
    window: Positive = 10_000.0

    def init(self, key: jax.Array, spec: Spec) -> State:
        own = State({"clock": Clock.create()}, {})
        if self.center or self.normalize != "none":
            own.shared["bonuses"] = Moments.create()
        if self.normalize == "return":
            own.shared["returns"], own.episodic["sums"] = Moments.create(), jnp.zeros(spec.num_envs)
        if self.unit is None:
            horizon = horizon_of(DEFAULT_GAMMA if spec.gamma is None else spec.gamma)
            own.shared["stake"] = Stake(Payoff.create(), horizon.astype(float))
            own.episodic["trials"] = Trials.create(spec.num_envs)
        return with_inner(own, self.inner.init(key, spec))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        inner, record = self.inner.remember(inner_of(state), transition)
        shared, episodic, valid = dict(state.shared), dict(state.episodic), transition.valid
        bonus = jnp.where(valid, self.inner.score(inner, transition, record), 0.0)
        shared["clock"] = shared["clock"].advance(valid)
        if "bonuses" in shared:
            shared["bonuses"] = shared["bonuses"].update(bonus, valid, self.window)
        if self.normalize == "return":  # the sums run on across episodes, and start with the rest
            past = jnp.where(shared["returns"].count > 0, episodic["sums"], 0.0)
            episodic["sums"] = jnp.where(valid, RETURN_GAMMA * past + or_zero(bonus), past)
            shared["returns"] = shared["returns"].update(episodic["sums"], valid, self.window)
        if stake := shared.get("stake"):
            seen = stake.payoff.observe(episodic["trials"], transition, stake.horizon)
            shared["stake"], episodic["trials"] = stake.replace(payoff=seen[0]), seen[1]
        return with_inner(State(shared, episodic), inner), record

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, metrics = super().update(state, rollout, key)
        if stake := state.shared.get("stake"):
            stake = stake.replace(payoff=stake.payoff.fitted())
            state = state.replace(shared=state.shared | {"stake": stake})
            metrics |= {"unit": stake.unit}
        return state, metrics

    def traits(self) -> Traits:
        inner = super().traits()
        return inner.replace(learns=inner.learns or self.unit is None)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        bonus = self.inner.score(inner_of(state), transition, record)
        centre = state.shared["bonuses"].mean if self.center else 0.0
        bonus -= centre
        if self.normalize != "none":
            bonus = jnp.clip(bonus / self._sigma(state.shared, centre), -LIMIT, LIMIT)
        if self.half_life is not None:
            bonus *= 0.5 ** (state.shared["clock"].steps / self.half_life)
        if self.until is not None:
            bonus *= jnp.maximum(1 - state.shared["clock"].steps / self.until, 0)
        unit = state.shared["stake"].unit if self.unit is None else self.unit
        return self.weight * unit * bonus

    def _sigma(self, shared: Tree, centre: Array) -> jax.Array:
        bonuses: Moments = shared["bonuses"]
        if self.normalize == "return":
            square, least = shared["returns"].variance, bonuses.mean
        else:
            square, least = bonuses.variance + (bonuses.mean - centre) ** 2, bonuses.mean / 10
        # Without a floor, a bonus that hardly varies would be blown up.
        return jnp.sqrt(jnp.maximum(square, least**2) + 1e-20)
