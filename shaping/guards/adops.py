"""ADOPS: a bonus that cannot change which actions are optimal."""

from typing import Self

import jax
import jax.numpy as jnp

from shaping.core.contract import Extras, Spec, State, Streams, Transition
from shaping.core.discounting import agreed_gamma
from shaping.core.scaling import Clock
from shaping.core.shaper_wrapper import ShaperWrapper, with_inner
from shaping.core.traits import Traits
from shaping.utils.pytree import Array
from shaping.utils.settings import Fraction, NonNegative


class ADOPS(ShaperWrapper, stored_as="ADOPS"):
    r"""Action-dependent optimality-preserving shaping (Forbes et al., 2025).

    .. math:: O = V_E(s) - Q_E(s, a) + V_I(s) - \gamma V_I(s') - b

    ``E`` is the task's value head and ``I`` the bonus's. ``b`` is lowered by up to
    :math:`\min(0, O - \epsilon)` where :math:`Q_E < V_E`, and elsewhere raised by
    :math:`\max(0, O)`.

    Attributes:
        ramp: The steps over which the correction grows from zero to its full size (ADOPES).
        gamma: The agent's discount, which the runner supplies.
    """

    ramp: NonNegative = 0.0
    epsilon: NonNegative = 1e-7
    gamma: Fraction | None = None

    def traits(self) -> Traits:
        needs = frozenset({"rollouts", "critic"})
        return super().traits().assuming(self.gamma, policy_invariant=True, needs=needs, head=None)

    def bind(self, spec: Spec) -> Self:
        self.refuse_needs("adops")
        return super().bind(spec).replace(gamma=agreed_gamma("adops", self.gamma, spec.gamma))

    def init(self, key: jax.Array, spec: Spec) -> State:
        return with_inner(State({"clock": Clock.create()}, {}), self.inner.init(key, spec))

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        gamma: Array = self.gamma

        def td_change(head: str) -> jax.Array:
            onward = jnp.where(rollout.terminated, 0.0, extras.next_value[head])
            return gamma * onward - extras.value[head]

        bonus, clock = streams[self.name], state.shared["clock"]
        advantage = extras.task_reward + td_change("task")
        room = -advantage - td_change(self.name) - bonus
        correction = jnp.where(
            advantage < 0, jnp.minimum(room - self.epsilon, 0), jnp.maximum(room, 0)
        )
        # Before any task reward V_E is 0, and raising every bonus would only inflate V_I.
        correction = jnp.where((advantage == 0) & (extras.value["task"] == 0), 0.0, correction)
        share = jnp.where(clock.steps < self.ramp, clock.steps / jnp.maximum(self.ramp, 1), 1.0)
        state = state.replace(shared=state.shared | {"clock": clock.advance(rollout.valid)})
        return state, {self.name: bonus + share * correction}
