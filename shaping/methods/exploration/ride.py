"""RIDE: a bonus for actions that change what the agent can control."""

import jax
import jax.numpy as jnp

from shaping.core.contract import State, Transition
from shaping.methods.exploration.counts import Counter
from shaping.methods.exploration.neural import Controllable
from shaping.nn.networks import squared
from shaping.utils.pytree import Tree


class RIDE(Counter, Controllable, stored_as="RIDE"):
    r"""Impact-driven exploration (Raileanu and Rocktäschel, 2020).

    .. math:: b = \lVert \phi(s') - \phi(s) \rVert / \sqrt{N(s')}
    """

    name = "ride"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        nets, step = self.prepare(state, transition)
        return jnp.sqrt(squared(nets.phi(step.next_obs) - nets.phi(step.obs)) / record)
