"""ICM: curiosity as the error of a forward model."""

import jax

from shaping.core.contract import State, Transition
from shaping.methods.exploration.neural import Controllable, Nets
from shaping.nn.networks import squared
from shaping.utils.pytree import Tree


class ICM(Controllable, stored_as="ICM"):
    r"""The intrinsic curiosity module (Pathak et al., 2017).

    .. math:: b = \tfrac12 \lVert f(\phi(s), a) - \phi(s') \rVert^2
    """

    name = "icm"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        nets, step = self.prepare(state, transition)
        return _surprise(nets, nets.phi(step.obs), nets.phi(step.next_obs), step.action)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        # The embedding would collapse if the forward model's loss could move it.
        here, there = jax.lax.stop_gradient((nets.phi(step.obs), nets.phi(step.next_obs)))
        return 0.8 * super().loss(nets, step, key) + 0.2 * _surprise(nets, here, there, step.action)


def _surprise(nets: Nets, here: jax.Array, there: jax.Array, action: Tree) -> jax.Array:
    return squared(nets.forward(here, action) - there) / 2
