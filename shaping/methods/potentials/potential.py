"""Potential-based shaping."""

import functools
from typing import Self

import jax

from shaping.core import precision
from shaping.core.contract import Shaper, Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma, bootstrap_flags, difference, is_final
from shaping.core.features import Feature, Source
from shaping.core.traits import Traits
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction, build, settings_of


class Potential(Shaper, stored_as="Potential"):
    r"""Potential-based shaping (Ng, Harada and Russell, 1999).

    .. math:: F = w \, (\gamma (1 - d) \Phi(s') - \Phi(s))

    Here ``d`` marks termination, and also truncation if the agent does not bootstrap there. Each
    potential is read once, so ``phi`` may change over time (Devlin and Kudenko, 2012).

    Attributes:
        phi: A function from one observation to a number, or the ``info`` key of that number.
        gamma: The agent's discount. By default the runner's or ``wrap``'s, or else 0.99.
        weight: ``w``.
    """

    name = "potential"

    phi: Source = static(help="a function from one observation to a number, or an info key")
    gamma: Fraction | None = None
    weight: Finite = 1.0

    @property
    def _runs_in_numpy(self) -> bool:
        return type(self) is Potential

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, policy_invariant=True)

    def bind(self, spec: Spec) -> Self:
        build(Potential, settings_of(self))  # this class is also constructed without `make`
        return self.replace(gamma=agreed_gamma("Potential", self.gamma, spec.gamma))

    def features(self) -> Tree:
        encode = functools.partial(precision.split, self.gamma)
        encode_rows = functools.partial(precision.split_rows, self.gamma)
        return {"phi": Feature(self.phi, encode, encode_rows=encode_rows)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(episodic={"bootstraps": bootstrap_flags(spec)})

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return state, is_final(transition, state.episodic["bootstraps"])

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        here, there = transition.features["phi"], transition.next_features["phi"]
        is_split = here.ndim > transition.valid.ndim
        change = precision.difference if is_split else difference
        return self.weight * change(here, there, record, self.gamma)
