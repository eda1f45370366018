"""RND: novelty as the error of imitating a random network."""

import jax
import jax.numpy as jnp

from shaping.core.contract import State, Transition
from shaping.core.traits import Head
from shaping.methods.exploration.neural import Nets, Trained
from shaping.utils.pytree import Tree


class RND(Trained, stored_as="RND"):
    r"""Random network distillation (Burda et al., 2019).

    .. math:: b = \text{mean} \, (\text{predictor}(s') - \text{target}(s'))^2
    """

    name = "rnd"

    @property
    def head(self) -> Head | None:
        return Head(gamma=0.99, episodic=False)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return novelty(*self.prepare(state, transition))

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        return novelty(nets, step)


def novelty(nets: Nets, step: Transition) -> jax.Array:
    return jnp.mean(nets.distillation_error(step.next_obs) ** 2, axis=1)
