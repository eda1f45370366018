"""SelMo: curiosity as the error of predicting the observation itself."""

import jax
import jax.numpy as jnp

from shaping.core.contract import Spec, State, Transition
from shaping.memory.embeddings import require_room
from shaping.methods.exploration.neural import Nets, Trained
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive


class SelMo(Trained, stored_as="SelMo"):
    r"""SelMo (Groth et al., 2021): :math:`b = \tanh(\text{scale} \, \text{MSE}(f(s, a), s'))`."""

    name = "selmo"

    scale: Positive = 1.0

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return nets.raw(obs)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        layer = dimension, self.hidden[-1] if self.hidden else dimension
        require_room("selmo's forward model", layer, "its last hidden width, or give it one")
        return State()

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.tanh(self.scale * self.loss(*self.prepare(state, transition)))

    def loss(self, nets: Nets, step: Transition, key: jax.Array | None = None) -> jax.Array:
        predicted = nets.forward(self.embed(nets, step.obs), step.action)
        return jnp.mean((predicted - self.embed(nets, step.next_obs)) ** 2, axis=1)
