"""SelMo: curiosity as the error of predicting the observation itself."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from shaping.contract import State, Transition, Tree
from shaping.intrinsic.neural import Nets, Trained
from shaping.settings import Positive


class SelMo(Trained):
    r"""The bonus of Groth et al. (2021): :math:`b = \tanh(c \, \text{mean} (f(s, a) - s')^2)`.

    Attributes:
        scale: ``c``.
    """

    name: ClassVar[str] = "selmo"

    scale: Positive = 1.0

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return jnp.asarray(nets.random(obs) if nets.encoder else nets.flat(obs))

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.tanh(self.scale * self._error(*self.prepare(state, transition)))

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        return self._error(nets, step)

    def _error(self, nets: Nets, step: Transition) -> jax.Array:
        predicted = nets.forward(self.embed(nets, step.obs), step.action)
        return jnp.mean((predicted - self.embed(nets, step.next_obs)) ** 2, axis=1)
