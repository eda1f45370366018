"""The body of a policy or value network."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from gymnasium import Space

from shaping.nn.encoders import Encoder
from shaping.nn.products import Dense
from shaping.nn.text_encoders import MissionEncoder, is_instructed
from shaping.utils.pytree import Tree


class Torso(nn.Module):
    """An encoder, hidden layers, and a GRU if ``memory`` is not 0. Inputs are ``[T, B, ...]``."""

    space: Space[Any]
    hidden: tuple[int, ...]
    memory: int

    @nn.compact
    def __call__(
        self, carry: jax.Array, obs: Tree, first: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        encoder = (
            MissionEncoder(self.space, name="MissionEncoder_0")
            if is_instructed(self.space)
            else Encoder(self.space, name="Encoder_0")
        )
        x = encoder(jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), obs))
        for width in self.hidden:
            x = nn.tanh(Dense(width, kernel_init=nn.initializers.orthogonal(2**0.5))(x))
        x = x.reshape(*first.shape, -1)
        if not self.memory:
            return carry, x

        def step(cell: nn.GRUCell, carry: jax.Array, now: Tree) -> tuple[jax.Array, jax.Array]:
            x, first = now
            return cell(jnp.where(first[:, None], 0.0, carry), x)

        over_time = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        carry, x = over_time(nn.GRUCell(self.memory), carry, (x, first))
        return carry, x
