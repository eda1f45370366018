"""SelMo: curiosity as the error of predicting the observation itself."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from shaping.core.contract import Spec, State, Transition
from shaping.memory.embeddings import require_room
from shaping.methods.exploration.neural import Nets, Trained
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive


class SelMo(Trained, stored_as="SelMo"):
    r"""The bonus of Groth et al. (2021): :math:`b = \tanh(c \, \text{mean} (f(s, a) - s')^2)`.

    Attributes:
        scale: ``c``.
    """

    name: ClassVar[str] = "selmo"

    scale: Positive = 1.0

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return jnp.asarray(nets.random(obs) if nets.encoder else nets.flat(obs))

    def init_memory(self, spec: Spec, dimension: int) -> State:
        layer = dimension, self.hidden[-1] if self.hidden else dimension
        require_room("selmo's forward model", layer, "its last hidden width, or give it one")
        return State()

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.tanh(self.scale * self._error(*self.prepare(state, transition)))

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        return self._error(nets, step)

    def _error(self, nets: Nets, step: Transition) -> jax.Array:
        predicted = nets.forward(self.embed(nets, step.obs), step.action)
        return jnp.mean((predicted - self.embed(nets, step.next_obs)) ** 2, axis=1)
