"""Guards that change a shaper's weight as training goes on."""

from typing import Annotated, ClassVar, Literal, Self

import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.scaling import Scaled
from shaping.guards.base import OutcomeGuard, Score
from shaping.memory.embeddings import LifelongMemory
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, Size


class Anneal(Scaled, stored_as="Anneal"):
    """The bonuses' decay, for any shaper."""

    normalize: Literal["none", "bonus", "return"] = static("none")

    def bind(self, spec: Spec) -> Self:
        if self.half_life is None and self.until is None:
            raise ShapingError(
                "anneal needs a pace. Set its half_life, such as a quarter of the run's steps, or "
                "the step until which it falls in a straight line."
            )
        self.refuse_needs("anneal")
        return super().bind(spec).warn_of_guarantee("anneal")


class Controller(OutcomeGuard):
    """Pays ``x`` times a factor, from the last ``window`` episodes' outcomes and mean scores."""

    window: Annotated[Size, Field(le=10_000)] = static(100)

    def factor(self, won: Array, lost: Array, means: Array) -> Array:
        raise NotImplementedError

    def blank(self, spec: Spec) -> dict[str, Tree]:
        return super().blank(spec) | {
            "episodes": LifelongMemory.create(spec.num_envs, self.window, 2)
        }

    def note(self, shared: Tree, score: Score, step: Transition) -> dict[str, Tree]:
        ended = jnp.stack([self.succeeded(shared, step), score.mean], axis=1)
        episodes, _ = shared["episodes"].add(ended, step.valid & step.done)
        return super().note(shared, score, step) | {"episodes": episodes}

    def pay(self, shared: Tree, score: Score, step: Transition) -> Array:
        return self._now(shared["episodes"]) * score.x

    def diagnostics(self, state: State) -> Metrics:
        return super().diagnostics(state) | {self.guard: self._now(state.shared["episodes"])}

    def _now(self, episodes: LifelongMemory) -> Array:
        won = episodes.items[:, 0] > 0
        return self.factor(won, episodes.filled & ~won, episodes.items[:, 1])


class Trust(Controller, stored_as="Trust"):
    r""":math:`\min(1, e^{m_s - m_f})`: less, if failures score higher (Fan et al., 2025).

    Attributes:
        low, high: The range of ``x``, which is scaled to that from 0 to 1.
    """

    guard: ClassVar[str] = "trust"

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

    guard: ClassVar[str] = "competence"

    mode: Literal["bonus", "cost"] = static("bonus")
    threshold: Fraction = 0.5

    def factor(self, won: Array, lost: Array, means: Array) -> Array:
        rate = won.sum() / jnp.maximum((won | lost).sum(), 1)
        return 1 - rate if self.mode == "bonus" else 1.0 * (rate >= self.threshold)
