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
from agents.jax_common.torso import Torso
from agents.jax_ppo.heads import discounts
from agents.jax_ppo.settings import PPOSettings
from shaping.nn.encoders import holds_pixels
from shaping.nn.products import Dense
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves


class ActorCritic(nn.Module):
    """Maps observations to action distributions and standardised values, one for each head.

    ``carry`` is ``[B, torsos, memory]``. It is cleared wherever ``first`` starts an episode.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    settings: PPOSettings

    @nn.nowrap
    def blank_carry(self, batch: int) -> np.ndarray:
        if (shared := self.settings.shared_torso) is None:
            shared = any(map(holds_pixels, jax.tree.leaves(leaves(self.observation_space))))
        return np.zeros((batch, 1 if shared else 2, self.settings.memory), np.float32)

    @nn.compact
    def __call__(
        self, carry: jax.Array, obs: Tree, first: jax.Array
    ) -> tuple[jax.Array, Categorical | Gaussian, jax.Array]:
        shape = self.observation_space, self.settings.hidden, self.settings.memory
        torsos = [Torso(*shape, name=f"Torso_{i}") for i in range(carry.shape[1])]
        outputs = [torso(carry[:, i], obs, first) for i, torso in enumerate(torsos)]
        carries, features = zip(*outputs, strict=True)
        # Starting at zero, the critic invents no advantages before the first reward.
        heads = len(discounts(self.settings))
        value = Dense(heads, kernel_init=nn.initializers.zeros, name="value")(features[-1])
        return jnp.stack(carries, axis=1), self._distribution(features[0]), value

    def _distribution(self, x: jax.Array) -> Categorical | Gaussian:
        def head(size: int) -> jax.Array:
            return Dense(size, kernel_init=orthogonal(0.01), name="policy")(x)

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
