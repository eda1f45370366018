"""The networks that the bonuses share. Each takes a batch ``[N, ...]``."""

from collections.abc import Callable
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium import Space, spaces
from pydantic import Field

from shaping.nn.encoders import Encoder, from_start, numbered, symbol_ranges
from shaping.nn.products import Dense
from shaping.utils.moments import or_zero
from shaping.utils.pytree import Tree
from shaping.utils.settings import Width
from shaping.utils.spaces import leaves

Widths = Annotated[tuple[Width, ...], Field(max_length=16)]  # of hidden layers


class MLP(nn.Module):
    hidden: tuple[int, ...]
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, size: int) -> jax.Array:
        for width in self.hidden:
            # With no biases, a random network would embed x and 2x in one direction.
            start = nn.initializers.he_uniform()
            x = Dense(width, kernel_init=start, bias_init=_small_biases)(x)
            x = nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)
        return Dense(size, kernel_init=nn.initializers.lecun_uniform())(x)


def _small_biases(key: jax.Array, shape: Any, dtype: Any = float) -> jax.Array:
    return jax.random.uniform(key, shape, dtype, -0.2, 0.2)


class Embedding(nn.Module):
    """Maps observations to vectors. If ``normalized``, their entries have a variance of 1."""

    space: Space[Any]
    hidden: tuple[int, ...]
    dimension: int
    normalized: bool = False
    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: Tree) -> jax.Array:
        x = Encoder(self.space, name="Encoder_0")(obs)
        x = MLP(self.hidden, self.layer_norm, name="MLP_0")(x, self.dimension)
        return jax.nn.standardize(x) if self.normalized and self.dimension > 2 else x


class InverseModel(nn.Module):
    """Returns the loss ``[N]`` of predicting ``action`` from the embeddings before and after it."""

    space: Space[Any]
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, here: jax.Array, there: jax.Array, action: Tree) -> jax.Array:
        x, names = jnp.concatenate([here, there - here], axis=1), numbered("MLP")

        def loss(space: Space[Any], taken: jax.Array) -> jax.Array:
            mlp, taken = MLP(self.hidden, name=next(names)), taken.reshape(len(x), -1)
            if not (ranges := symbol_ranges(space)):
                return ((mlp(x, taken.shape[1]) - taken) ** 2).mean(axis=1)
            exists = np.arange(ranges[1].max()) < ranges[1][:, None]
            logits = mlp(x, exists.size).reshape(len(x), *exists.shape)
            logits = jnp.where(exists, logits, -1e9)
            chosen = from_start(taken, ranges[0])
            return optax.softmax_cross_entropy_with_integer_labels(logits, chosen).sum(axis=1)

        return jax.tree.reduce(jnp.add, jax.tree.map(loss, leaves(self.space), action))


class Networks(nn.Module):
    """Every network that a bonus may use. Only those that it calls get weights.

    Attributes:
        encoder: Makes the user's module, which replaces each ``Embedding``.
    """

    space: Space[Any]
    action_space: Space[Any]
    hidden: tuple[int, ...]
    dimension: int
    encoder: Callable[[], nn.Module] | None = None

    def setup(self) -> None:
        self.phi = self._embedding(normalized=True)
        self.target = self._embedding()
        self.predictor = self._embedding()
        self.inverse = InverseModel(self.action_space, self.hidden[-1:])
        self.dynamics = MLP(self.hidden[-1:])
        self.actions = Encoder(self.action_space)
        self.flat = Encoder(self.space, convolve=False)

    def random(self, obs: Tree) -> jax.Array:
        """Embed by a network that never learns."""
        return jax.lax.stop_gradient(self.target(obs))

    def raw(self, obs: Tree) -> jax.Array:
        """Flatten observations, or apply the user's module if there is one."""
        return self.random(obs) if self.encoder else jax.lax.stop_gradient(self.flat(obs))

    def distillation_error(self, obs: Tree) -> jax.Array:
        """Return the predictor's error on the random network, ``[N, dimension]``."""
        return self.predictor(obs) - self.random(obs)

    def inverse_loss(self, here: jax.Array, there: jax.Array, action: Tree) -> jax.Array:
        return self.inverse(here, there, rescaled(self.action_space, action))

    def forward(self, here: jax.Array, action: Tree) -> jax.Array:
        """Predict the vector that follows ``here``."""
        return here + self.dynamics(self.with_action(here, action), here.shape[1])

    def with_action(self, x: jax.Array, action: Tree) -> jax.Array:
        return jnp.concatenate([x, self.actions(rescaled(self.action_space, action))], axis=1)

    @nn.nowrap
    def _embedding(self, normalized: bool = False) -> nn.Module:
        if self.encoder:
            return self.encoder()
        return Embedding(self.space, self.hidden, self.dimension, normalized)


def rescaled(space: Space[Any], action: Tree) -> Tree:
    """Scale bounded continuous actions to [-1, 1]."""

    def part(space: Space[Any], x: jax.Array) -> jax.Array:
        x = or_zero(x)
        if not (isinstance(space, spaces.Box) and space.is_bounded()):
            return x
        low, high = space.low.astype(float), space.high.astype(float)
        return (x - (low + high) / 2) / np.maximum((high - low) / 2, 1e-8)

    return jax.tree.map(part, leaves(space), action)


def squared(x: jax.Array) -> jax.Array:
    """Return the squared Euclidean norm over the last axis."""
    return (x**2).sum(axis=-1)
