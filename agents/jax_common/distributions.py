"""Distributions over actions. An action is a vector ``[..., K]`` until it leaves for its space."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array


class Categorical(NamedTuple):
    """Independent choices, from normalised log-probabilities ``[..., K, choices]``."""

    log_probs: jax.Array

    def noise(self, key: jax.Array) -> jax.Array:
        return jax.random.gumbel(key, self.log_probs.shape)

    def sample(self, noise: jax.Array) -> jax.Array:
        return jnp.argmax(self.log_probs + noise, axis=-1)

    def log_prob(self, action: jax.Array) -> jax.Array:
        chosen = jax.nn.one_hot(action, self.log_probs.shape[-1])
        return (chosen * self.log_probs).sum((-2, -1))

    def entropy(self) -> jax.Array:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum((-2, -1))

    def barrier(self) -> jax.Array:
        """Return the mean of ``-log p`` over the choices (Agarwal et al., 2021).

        Unlike the entropy's, its gradient does not vanish as a choice becomes unlikely.
        """
        return -self.log_probs.mean(-1, where=self.log_probs > -1e8).sum(-1)


class Gaussian(NamedTuple):
    """Independent normal variables ``[..., K]``."""

    mean: jax.Array
    log_std: jax.Array

    def noise(self, key: jax.Array) -> jax.Array:
        return jax.random.normal(key, self.mean.shape)

    def sample(self, noise: jax.Array) -> jax.Array:
        return self.mean + jnp.exp(self.log_std) * noise

    def log_prob(self, action: jax.Array) -> jax.Array:
        return jax.scipy.stats.norm.logpdf(action, self.mean, jnp.exp(self.log_std)).sum(-1)

    def entropy(self) -> jax.Array:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def barrier(self) -> jax.Array:
        """The entropy already grows with the logarithm of the spread, so none is needed."""
        return jnp.zeros(self.mean.shape[:-1])


def choice_counts(space: Space[Any]) -> np.ndarray:
    """Return how many values each component of a discrete action has."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n])
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel()
    if isinstance(space, spaces.MultiBinary):
        return np.full(math.prod(space.shape), 2)
    raise ShapingError(
        f"PPO cannot act in {space}. Wrap the environment so that its actions are Discrete, "
        "MultiDiscrete, MultiBinary or Box."
    )


def to_space(space: Space[Any], actions: Array) -> Array:
    """Turn sampled vectors ``[B, K]`` into ``B`` members of ``space``, on the host or in JAX."""
    actions = actions.reshape(len(actions), *(space.shape or ()))
    on_host = isinstance(actions, np.ndarray)
    dtype = space.dtype if on_host else jax.dtypes.canonicalize_dtype(space.dtype)
    if isinstance(space, spaces.Box):
        return actions.clip(space.low, space.high).astype(dtype)
    return (actions + getattr(space, "start", 0)).astype(dtype)
