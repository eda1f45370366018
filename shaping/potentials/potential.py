"""Potential-based shaping."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp

from shaping.contract import DEFAULT_GAMMA, Shaper, Spec, State, Transition, Tree, static
from shaping.errors import ShapingError
from shaping.features import Feature, Source, number
from shaping.settings import Finite, Fraction, build, settings_of


class Potential(Shaper):
    r"""Potential-based shaping (Ng, Harada and Russell, 1999).

    .. math:: F = w \, (\gamma (1 - d) \Phi(s') - \Phi(s))

    Here ``d`` marks termination, and also truncation if the learner does not bootstrap there.

    Attributes:
        phi: A function from one observation to a number, or the ``info`` key of that number.
        gamma: The learner's discount. By default the runner's or ``wrap``'s, or else 0.99.
        weight: ``w``.
    """

    name: ClassVar[str] = "potential"

    phi: Source = static(help="a function from one observation to a number, or an info key")
    gamma: Fraction | None = None
    weight: Finite = 1.0

    def bind(self, spec: Spec) -> Self:
        build(Potential, settings_of(self))  # this class is also constructed without `make`
        stated = [gamma for gamma in (self.gamma, spec.gamma) if gamma is not None]
        if stated and abs(stated[0] - stated[-1]) > 1e-7:
            raise ShapingError(
                f"Potential uses gamma={self.gamma} but the learner uses {spec.gamma}, which can "
                f"change the optimal policy. Pass gamma={spec.gamma} to Potential, or leave it out."
            )
        return self.replace(gamma=stated[0] if stated else DEFAULT_GAMMA)

    def features(self) -> Tree:
        return {"phi": Feature(self.phi, number)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(episodic={"bootstraps": jnp.full(spec.num_envs, spec.bootstraps)})

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        # Truncation keeps its potential if the learner bootstraps from there.
        return state, jnp.where(
            state.episodic["bootstraps"], transition.terminated, transition.done
        )

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        here, there = transition.features["phi"], transition.next_features["phi"]
        return self.weight * (jnp.where(record, 0.0, self.gamma * there) - here)
