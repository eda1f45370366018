"""Potentials of the episode so far."""

from typing import Self

import jax
import jax.numpy as jnp

from shaping.core.contract import Shaper, Spec, State, Transition
from shaping.core.discounting import agreed_gamma, bootstrap_flags, difference, is_final
from shaping.core.traits import Traits
from shaping.utils.batching import select
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction


class HistoryPotential(Shaper):
    r""":math:`F = w \, (\gamma (1 - d) \Phi' - \Phi)`, where ``Φ`` may depend on a memory.

    The sum over an episode telescopes as for any potential, so optimal policies are unchanged.

    Attributes:
        gamma: The agent's discount. By default the runner's or ``wrap``'s, or else 0.99.
    """

    gamma: Fraction | None = None
    weight: Finite = 1.0

    def blank(self, batch: int) -> Tree:
        """Return the memory at an episode's start."""
        return ()

    def first(self, features: Tree) -> jax.Array | float:
        """Return the potential at an episode's start."""
        return 0.0

    def follow(self, memory: Tree, transition: Transition) -> tuple[Tree, jax.Array]:
        """Return the memory and the potential after a step."""
        raise NotImplementedError

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, policy_invariant=True)

    def bind(self, spec: Spec) -> Self:
        return super().bind(spec).replace(gamma=agreed_gamma(self.name, self.gamma, spec.gamma))

    def init(self, key: jax.Array, spec: Spec) -> State:
        now = self.blank(spec.num_envs), jnp.zeros(spec.num_envs)
        return State(episodic={"now": now, "bootstraps": bootstrap_flags(spec)})

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        start = self.blank(len(mask)), jnp.zeros(len(mask)) + self.first(features)
        return _with_now(state, mask, start)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        memory, here = state.episodic["now"]
        _, there = after = self.follow(memory, transition)
        record = here, there, is_final(transition, state.episodic["bootstraps"])
        return _with_now(state, transition.valid, after), record

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        here, there, final = record
        return self.weight * difference(here, there, final, self.gamma)


def _with_now(state: State, mask: jax.Array, now: Tree) -> State:
    now = select(mask, now, state.episodic["now"])
    return state.replace(episodic=state.episodic | {"now": now})
