"""PLDM's model (Sobal et al., 2025): an encoder, and a predictor of its next output."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from gymnasium import Space, spaces

from shaping.core.goals import ACHIEVED, DESIRED
from shaping.nn.encoders import Encoder
from shaping.nn.networks import MLP, Embedding, InverseModel
from shaping.nn.optimize import as_batch
from shaping.utils.pytree import Tree

UNROLLED = 16  # steps
WEIGHTS = {  # those of the paper's two rooms
    "prediction": 1.0,
    "variance": 3.98,
    "covariance": 6.92,
    "variance_in_time": 0.25,
    "similarity_in_time": 0.74,
    "inverse": 1.07,
}


class LatentDynamics(nn.Module):
    """Reads standardised observations, and rescaled actions.

    With ``goals``, a latent state has two halves. The first encodes the achieved goal, and so can
    be compared with a desired one. The second encodes the rest, such as velocities.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    hidden: tuple[int, ...]
    dimension: int
    goals: bool

    def setup(self) -> None:
        space: Any = self.observation_space
        self.place = Embedding(
            space[ACHIEVED] if self.goals else space, self.hidden, self.dimension
        )
        if self.goals:
            self.rest = Embedding(spaces.Dict(_state(space)), self.hidden, self.dimension)
        self.actions, self.change = Encoder(self.action_space), MLP(self.hidden)
        self.inverse = InverseModel(self.action_space, self.hidden[-1:])

    def encode(self, obs: Tree) -> jax.Array:
        if not self.goals:
            return self.place(obs)
        return jnp.c_[self.place(obs[ACHIEVED]), self.rest(_state(obs))]

    def predict(self, z: jax.Array, action: Tree) -> jax.Array:
        return z + 0.1 * self.change(jnp.c_[z, self.actions(action)], z.shape[1])

    def squared_distance(self, z: jax.Array, goal: Tree) -> jax.Array:
        """Return the mean squared difference ``[..., N]`` between latent states and goals."""
        return ((z[..., : self.dimension] - self.place(goal)) ** 2).mean(axis=-1)

    def __call__(self, obs: Tree, actions: Tree, real: jax.Array) -> dict[str, jax.Array]:
        """Return the terms of the loss, for ``[T + 1, N]`` observations and the steps between.

        ``real`` is false for the steps beyond the end of an episode.
        """
        z = self.encode(as_batch(obs)).reshape(len(real) + 1, real.shape[1], -1)

        def step(model: LatentDynamics, z: jax.Array, action: Tree) -> tuple[jax.Array, jax.Array]:
            return (z := model.predict(z, action)), z

        unroll = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        _, predicted = unroll(self, z[0], actions)
        inverse = self.inverse(as_batch(z[:-1]), as_batch(z[1:]), as_batch(actions))
        halves = jnp.split(z[0], 1 + self.goals, axis=1)  # which may well resemble each other
        return {
            "prediction": ((predicted - z[1:]) ** 2).mean(where=real[..., None]),
            "variance": variance_hinge(z[0]),
            "covariance": jnp.array([*map(covariance_loss, halves)]).mean(),
            "variance_in_time": variance_hinge(z),
            "similarity_in_time": (jnp.diff(z, axis=0) ** 2).mean(where=real[..., None]),
            "inverse": inverse.mean(where=real.ravel()),
        }


def variance_hinge(z: jax.Array) -> jax.Array:
    """How far the spread along the first axis falls short of 1."""
    return nn.relu(1 - jnp.sqrt(z.var(axis=0) + 1e-4)).mean()


def covariance_loss(z: jax.Array) -> jax.Array:
    """The mean square of the covariances between different entries of ``z`` ``[N, D]``."""
    size = z.shape[1]
    covariance = jnp.cov(z.T) * (1 - jnp.eye(size))
    return (covariance**2).sum() / max(size * (size - 1), 1)


def _state(obs: Tree) -> dict[str, Tree]:
    return {key: part for key, part in obs.items() if key != DESIRED}
