"""Guards that reward only success, or only new progress."""

from typing import Annotated

import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Metrics, State, Transition, static
from shaping.core.features import Feature, Source, number, numbers
from shaping.guards.base import OutcomeGuard, StepScore
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, NonNegative


class Gate(OutcomeGuard, stored_as="Gate"):
    r"""Withholds the reward until the outcome ``o`` is known: :math:`y_T = w \, o \sum_t x_t`.

    Attributes:
        renormalize: Give :math:`w \, (\bar x + o - 1)` instead, with the episode's mean score
            clipped to [0, 1], so that no failure earns more than a success (Xu et al., 2025).
    """

    guard = "gate"

    renormalize: bool = static(False)
    weight: Finite = 1.0

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        outcome = self.succeeded(shared, step)
        y = score.mean.clip(0, 1) + outcome - 1 if self.renormalize else outcome * score.total
        return jnp.where(step.done, self.weight * y, 0.0)


class Progress(OutcomeGuard, stored_as="Progress"):
    r"""Takes ``x`` as the share of the task that is done (after Jaeger et al., 2025).

    .. math:: y_t = w \, \max(0, x_t - \max_{k<t} x_k) \, f^{n_t}

    Attributes:
        infractions: ``info`` keys, or functions of a ``Transition``. ``n`` of them are true.
        factor: ``f``.
        penalty: Subtracted at a termination that is not a success.
    """

    guard = "progress"

    infractions: Annotated[tuple[Source, ...], Field(max_length=256)] = static(())
    factor: Fraction = 0.5
    penalty: NonNegative = 0.0
    weight: Finite = 1.0

    def signals(self) -> dict[str, Tree]:
        rules = [Feature(rule, number, True, 0.0, numbers) for rule in self.infractions]
        return super().signals() | {"infractions": rules}

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        gain = self.weight * jnp.maximum(score.x - score.earlier.best, 0)
        for broken in step.next_features["infractions"]:
            gain *= jnp.where(broken != 0, self.factor, 1.0)
        return gain - self.penalty * (step.terminated & ~self.succeeded(shared, step))

    def diagnostics(self, state: State) -> Metrics:
        own = super().diagnostics(state)
        return own | {"awaiting_outcome": own["awaiting_outcome"] & (self.penalty > 0)}
