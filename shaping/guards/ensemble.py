"""Several rewards as one, which is lower where they disagree."""

from typing import Annotated, Any, Literal, Self

import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.combinators import Merged, Sum
from shaping.core.contract import Shaper, Spec, Transition, static
from shaping.core.traits import Traits
from shaping.guards.base import Guard, StepScore
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, NonNegative, build


class Standardized(Guard, stored_as="Standardized"):
    guard = "ensemble"

    def warn_of_guarantee(self, guard: str) -> Self:
        return self  # the ensemble refuses such a member

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        return {"scores": Moments.create()}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        return {"scores": shared["scores"].update(score.x, step.valid)}

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        return shared["scores"].standardize(score.x)


class Ensemble(Merged):
    """A conservative ensemble (Coste et al., 2023).

    It gives the ``worst`` score, the ``mean``, or in the mode ``uncertainty`` the mean minus
    ``penalty`` times the sample variance.

    Attributes:
        standardize: Whether each member's scores are first given mean 0 and variance 1.
        copies: Makes the members from one method, each with its own initialisation.
    """

    name = "ensemble"

    mode: Literal["mean", "worst", "uncertainty"] = static("worst")
    penalty: NonNegative = 0.1
    weight: Finite = 1.0
    standardize: bool = static(True)
    copies: Annotated[int, Field(ge=2, le=16)] | None = static(None)

    @classmethod
    def of(cls, shaper: Shaper, settings: dict[str, Any], prefix: str) -> Self:
        ensemble = build(cls, settings, prefix, fixed={"members": {}})
        members = shaper.members if type(shaper) is Sum else {shaper.name: shaper}
        if ensemble.copies:
            if shaper.traits().has_service:
                raise ShapingError(
                    f"Each copy would start its own judge. Leave out {prefix}copies, and add "
                    "methods with different judges, or set the method's members."
                )
            members = {f"{shaper.name}-{i}": shaper for i in range(ensemble.copies)}
        if len(members) < 2:
            raise ShapingError(
                f"An ensemble needs two members or more. Guard a sum, or set {prefix}copies."
            )
        if ensemble.standardize:
            members = {name: Standardized(member) for name, member in members.items()}
        return ensemble.replace(members=members)

    def traits(self) -> Traits:
        members = super().traits()
        return members.replace(stored_as=f"Ensemble({members.stored_as})")

    def merge(self, rewards: list[Array]) -> jax.Array:
        scores = jnp.stack(rewards)
        if self.mode == "worst":
            return self.weight * scores.min(axis=0)
        penalty = self.penalty * scores.var(axis=0, ddof=1) if self.mode == "uncertainty" else 0
        return self.weight * (scores.mean(axis=0) - penalty)
