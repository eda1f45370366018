"""Guards that change a shaper's weight as training goes on."""

from typing import Annotated, Literal, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.scaling import Scaled
from shaping.guards.base import OutcomeGuard, StepScore
from shaping.memory.embeddings import LifelongMemory
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, NonNegative, Positive, Size


class Anneal(Scaled, stored_as="Anneal"):
    """Fades any shaper's weight out, on the same schedules as a bonus's, or in.

    Attributes:
        start: If set, the weight is zero until this step.
        ramp: If set, the steps over which it then rises to the full weight, in a straight line.
    """

    normalize: Literal["none", "bonus", "return"] = static("none")
    start: NonNegative | None = None
    ramp: Positive | None = None

    def bind(self, spec: Spec) -> Self:
        if all(x is None for x in (self.half_life, self.until, self.start, self.ramp)):
            raise ShapingError(
                "anneal needs a schedule. Set its half_life, such as a quarter of the run's steps, "
                "or set until, the step at which it linearly reaches zero. To fade in, set start "
                "and ramp."
            )
        if self.start is not None and self.until is not None and self.until <= self.start:
            raise ShapingError("anneal would end before it starts. Set its until above its start.")
        self.refuse_needs("anneal")
        return super().bind(spec).warn_of_guarantee("anneal")

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        since = state.shared["clock"].steps - (0 if self.start is None else self.start)
        risen = jnp.clip(since / (1 if self.ramp is None else self.ramp), 0, 1)
        is_constant = self.start is None and self.ramp is None
        return super().score(state, transition, record) * (1 if is_constant else risen)


class Controller(OutcomeGuard):
    """Multiplies ``x`` by a factor, from the last ``window`` episodes' outcomes and mean scores."""

    window: Annotated[Size, Field(le=10_000)] = static(100)

    def factor(self, won: Array, lost: Array, means: Array) -> Array:
        raise NotImplementedError

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        episodes = LifelongMemory.create(spec.num_envs, self.window, 2)
        return super().init_shared(spec) | {"episodes": episodes}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        ended = jnp.stack([self.succeeded(shared, step), score.mean], axis=1)
        episodes, _ = shared["episodes"].add(ended, step.valid & step.done)
        return super().observe(shared, score, step) | {"episodes": episodes}

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        return self._current_factor(shared) * score.x

    def diagnostics(self, state: State) -> Metrics:
        return super().diagnostics(state) | {self.guard: self._current_factor(state.shared)}

    def _current_factor(self, shared: Tree) -> Array:
        episodes: LifelongMemory = shared["episodes"]
        won = episodes.items[:, 0] > 0
        return self.factor(won, episodes.filled & ~won, episodes.items[:, 1])


class Trust(Controller, stored_as="Trust"):
    r""":math:`\min(1, e^{m_s - m_f})`: less, if failures score higher (Fan et al., 2025).

    Attributes:
        low, high: The range of ``x``, which is scaled to [0, 1].
    """

    guard = "trust"

    low: Finite = static(0.0)
    high: Finite = static(1.0)

    def __post_init__(self) -> None:
        if self.high <= self.low:
            raise ShapingError(f"Set trust's high, now {self.high}, above its low, {self.low}.")

    def factor(self, won: Array, lost: Array, means: Array) -> Array:
        scaled = jnp.clip((means - self.low) / (self.high - self.low), 0, 1)
        lead = scaled.mean(where=won) - scaled.mean(where=lost)
        return jnp.where(won.any() & lost.any(), jnp.exp(jnp.minimum(lead, 0)), 1.0)


class Competence(Controller, stored_as="Competence"):
    r"""At a success rate ``p``, a ``bonus`` fades as :math:`1 - p`, and a ``cost`` waits for it.

    Attributes:
        threshold: The ``p`` from which a cost applies.
    """

    guard = "competence"

    mode: Literal["bonus", "cost"] = static("bonus")
    threshold: Fraction = 0.5

    def factor(self, won: Array, lost: Array, means: Array) -> Array:
        rate = won.sum() / jnp.maximum((won | lost).sum(), 1)
        return 1 - rate if self.mode == "bonus" else 1.0 * (rate >= self.threshold)
