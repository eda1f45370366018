"""Disagreement: curiosity that ignores noise."""

from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import State, Transition, static
from shaping.methods.exploration.neural import Nets, Trained
from shaping.nn.networks import MLP, Networks
from shaping.utils.pytree import Tree


class ForwardModels(Networks):
    members: int = 5

    def setup(self) -> None:
        super().setup()
        many = nn.vmap(MLP, {"params": 0}, {"params": True}, in_axes=None, axis_size=self.members)
        self.models = many(self.hidden[-1:])

    def predictions(self, step: Transition) -> jax.Array:
        """Return each member's next embedding, ``[members, N, dimension]``."""
        here = self.random(step.obs)
        return self.models(self.with_action(here, step.action), here.shape[1])


class Disagreement(Trained, stored_as="Disagreement"):
    r"""Disagreement among forward models (Pathak, Gandhi and Gupta, 2019).

    .. math:: b = \text{mean} \, \text{Var}_i \, f_i(\phi(s), a)

    :math:`\phi` is random and frozen. Each member learns from its own half of a minibatch.
    """

    name = "disagreement"

    members: Annotated[int, Field(ge=2, le=64)] = static(5)

    def networks(self, *parts: Any) -> Networks:
        return ForwardModels(*parts).clone(members=self.members)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        nets, step = self.prepare(state, transition)
        return jnp.var(nets.predictions(step), axis=0).mean(axis=1)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        errors = jnp.mean((nets.predictions(step) - nets.random(step.next_obs)) ** 2, axis=2)
        return (2 * jax.random.bernoulli(key, 0.5, errors.shape) * errors).mean(axis=0)
