"""RIDE: a bonus for actions that change what the agent can control."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from shaping.core.contract import State, Transition
from shaping.methods.exploration.counts import Counter
from shaping.methods.exploration.neural import Controllable, Neural
from shaping.nn.networks import squared
from shaping.utils.pytree import Tree


class RIDE(Counter, Controllable, stored_as="RIDE"):
    r"""Impact-driven exploration (Raileanu and Rocktäschel, 2020).

    .. math:: b = \lVert \phi(s') - \phi(s) \rVert / \sqrt{N(s')}
    """

    name: ClassVar[str] = "ride"

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return super().reset(Neural.reset(self, state, mask, obs, features), mask, obs, features)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        nets, step = self.prepare(state, transition)
        return jnp.sqrt(squared(nets.phi(step.next_obs) - nets.phi(step.obs)) / record)
