"""The actor-critic network. Its inputs have the axes ``[T, B]``, even when ``T`` is 1."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.initializers import orthogonal
from gymnasium import Space, spaces

from agents.jax_common.distributions import Categorical, Gaussian, choice_counts
from agents.jax_ppo.heads import discounts
from agents.jax_ppo.settings import PPOSettings
from shaping.nn.encoders import Encoder
from shaping.nn.text_encoders import MissionEncoder, is_instructed
from shaping.utils.pytree import Tree


class Torso(nn.Module):
    """An encoder, hidden layers, and a GRU if there is ``memory``."""

    space: Space[Any]
    hidden: tuple[int, ...]
    memory: int

    @nn.compact
    def __call__(
        self, carry: jax.Array, obs: Tree, first: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        encoder = MissionEncoder if is_instructed(self.space) else Encoder
        x = encoder(self.space)(jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), obs))
        for width in self.hidden:
            x = nn.tanh(nn.Dense(width, kernel_init=orthogonal(2**0.5))(x))
        x = x.reshape(*first.shape, -1)
        if not self.memory:
            return carry, x

        def step(cell: nn.GRUCell, carry: jax.Array, now: Tree) -> tuple[jax.Array, jax.Array]:
            x, first = now
            return cell(jnp.where(first[:, None], 0.0, carry), x)

        over_time = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        carry, x = over_time(nn.GRUCell(self.memory), carry, (x, first))
        return carry, x


class ActorCritic(nn.Module):
    """Maps observations to action distributions and standardised values, one for each head.

    ``carry`` is ``[B, torsos, memory]``. It is forgotten wherever ``first`` starts an episode.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    settings: PPOSettings

    @nn.nowrap
    def blank_carry(self, batch: int) -> np.ndarray:
        torsos = 1 if self.settings.shared_torso else 2
        return np.zeros((batch, torsos, self.settings.memory), np.float32)

    @nn.compact
    def __call__(
        self, carry: jax.Array, obs: Tree, first: jax.Array
    ) -> tuple[jax.Array, Categorical | Gaussian, jax.Array]:
        shape = self.observation_space, self.settings.hidden, self.settings.memory
        torsos = [Torso(*shape)(carry[:, i], obs, first) for i in range(carry.shape[1])]
        carries, features = zip(*torsos, strict=True)
        # Starting at zero, the critic invents no advantages before the first reward.
        heads = len(discounts(self.settings))
        value = nn.Dense(heads, kernel_init=nn.initializers.zeros, name="value")(features[-1])
        return jnp.stack(carries, axis=1), self._distribution(features[0]), value

    def _distribution(self, x: jax.Array) -> Categorical | Gaussian:
        def head(size: int) -> jax.Array:
            return nn.Dense(size, kernel_init=orthogonal(0.01), name="policy")(x)

        space = self.action_space
        if isinstance(space, spaces.Box):
            size = math.prod(space.shape)
            mean, log_std = head(size), self.param("log_std", nn.initializers.zeros, (size,))
            # Outputs are in units of the box, so that any bounds get the same exploration.
            bounded = (space.bounded_below & space.bounded_above).ravel()
            low = np.where(bounded, space.low.ravel(), -1.0)
            high = np.where(bounded, space.high.ravel(), 1.0)
            radius = np.maximum((high - low) / 2, 1e-8)
            mean = (low + high) / 2 + radius * mean
            return Gaussian(mean, jnp.broadcast_to(log_std + np.log(radius), mean.shape))
        counts = choice_counts(space)
        exists = np.arange(counts.max()) < counts[:, None]
        logits = head(exists.size).reshape(*x.shape[:-1], *exists.shape)
        return Categorical(nn.log_softmax(jnp.where(exists, logits, -1e9)))
