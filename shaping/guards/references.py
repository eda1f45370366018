"""Guards that compare a score with a baseline, or correct it for a judge's errors."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Spec, Transition, static
from shaping.guards.base import Guard, StepScore
from shaping.memory.embeddings import LifelongMemory
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments, is_present
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, Positive, Size

MAX_SCORES = 2**16
DEFAULT_SIZES = {"episode": 100, "step": 4096}


class Clip(Guard, stored_as="Clip"):
    r""":math:`y = \min(x - \eta, 0)`, so that no loop gains (Gao et al., 2024).

    Attributes:
        eta: By default the mean of ``x`` over the first ``steps``.
    """

    guard = "clip"

    eta: Finite | None = None
    steps: Positive = 10_000.0

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        return {"first": Moments.create()}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        first: Moments = shared["first"]
        return {"first": first.update(score.x, step.valid & (first.count < self.steps))}

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        return jnp.minimum(score.x - (shared["first"].mean if self.eta is None else self.eta), 0)


class Remapped(Guard):
    """Gives ``weight`` times a function of each step's score, or of each episode's total."""

    per: Literal["episode", "step"] = static("episode")
    weight: Finite = 1.0

    def remap(self, shared: Tree, x: Array) -> Array:
        raise NotImplementedError

    def due(self, score: StepScore, step: Transition) -> tuple[Array, Array]:
        """Return the function's argument, and the mask of steps that get a reward."""
        if self.per == "step":
            return score.x, step.valid
        return score.total, step.valid & step.done

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        x, due = self.due(score, step)
        return jnp.where(due, self.weight * self.remap(shared, x), 0.0)


class Reference(Remapped, stored_as="Reference"):
    r"""The mean over reference scores ``b`` of a comparison.

    ``center`` is :math:`x - b` (Shen et al., 2024), ``sigmoid`` is :math:`\sigma(k (x - b))` (Fu et
    al., 2025), and ``quantile`` is 1 above ``b`` and a half at it (Matrenok et al., 2025). Per
    step, a half is subtracted from the last two, or they would reward staying alive.

    Attributes:
        scores: The ``b``. By default they are the first ``size`` that occur.
        sharpness: ``k``.
    """

    guard = "reference"

    mode: Literal["center", "sigmoid", "quantile"] = static("center")
    scores: Annotated[tuple[Finite, ...], Field(max_length=MAX_SCORES)] = static(())
    size: Annotated[Size, Field(le=MAX_SCORES)] | None = static(None)
    sharpness: Positive = 1.0

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        size = len(self.scores) or self.size or DEFAULT_SIZES[self.per]
        store = LifelongMemory.create(spec.num_envs, size, 1)
        if self.scores:
            store, _ = store.add(jnp.array(self.scores)[:, None], jnp.ones(len(self.scores), bool))
        return {"scores": store}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        store, (x, due) = shared["scores"], self.due(score, step)
        due &= is_present(x)
        fits = store.size + jnp.cumsum(due) <= len(store.items)
        return {"scores": store.add(x[:, None], due & fits)[0]}

    def remap(self, shared: Tree, x: Array) -> Array:
        store: LifelongMemory = shared["scores"]
        lead, middle = x[:, None] - store.items[:, 0], 0.5 * (self.per == "step")
        if self.mode == "sigmoid":
            lead = jax.nn.sigmoid(self.sharpness * lead) - middle
        elif self.mode == "quantile":
            lead = jnp.heaviside(lead, 0.5) - middle
        return lead.sum(axis=1, where=store.filled) / jnp.maximum(store.size, 1)


class Denoise(Remapped, stored_as="Denoise"):
    r"""A verdict ``z`` of 0 or 1, corrected for the judge's error rates (Cai et al., 2025).

    Backward, :math:`y = (z - f_p) / (1 - f_p - f_n)` is unbiased. Forward, :math:`y = z + f_n - 1`.
    """

    guard = "denoise"

    false_positives: Fraction = static(0.0)
    false_negatives: Fraction = static(0.0)
    mode: Literal["backward", "forward"] = static("backward")

    def __post_init__(self) -> None:
        if self.false_positives + self.false_negatives >= 1:
            raise ShapingError(
                "A judge whose false_positives and false_negatives add up to 1 is no better than "
                "chance. Measure the rates again, or use another judge."
            )
        if (self.mode, self.per) == ("forward", "step"):
            raise ShapingError(
                "The forward correction adds a constant, which per step rewards ending early. "
                "Set per=episode or mode=backward."
            )

    def remap(self, shared: Tree, x: Array) -> Array:
        if self.mode == "forward":
            return x + self.false_negatives - 1
        return (x - self.false_positives) / (1 - self.false_positives - self.false_negatives)
