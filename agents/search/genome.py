"""A policy as a vector of genes. It has the network of our PPO, so that PPO can continue it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.flatten_util import ravel_pytree

from agents.jax_ppo.model import PolicyModel, Weights
from shaping.nn import normalizing
from shaping.utils.moments import Moments
from shaping.utils.pytree import Array, Tree

SETTLED = 1e9  # the count of statistics that no training will move
ACTING = ("Torso_0", "policy")


class Genome(struct.PyTreeNode):
    """Maps genes to the weights that choose actions. Genes of size 1 suit layers of any width.

    Attributes:
        blank: Untrained weights, with the statistics that standardise the observations.
        scales: The weight that a gene of 1 stands for.
    """

    blank: Weights
    scales: Array

    @classmethod
    def create(cls, model: PolicyModel, observations: Tree) -> "Genome":
        """``observations`` are some from random play."""

        def scale(x: jax.Array) -> jax.Array:
            return jnp.full_like(x, 2 / math.sqrt(max(len(x), 4)) if x.ndim > 1 else 0.5)

        blank = jax.jit(model.init)(jax.random.key(0))
        statistics = _statistics(model, blank.observations, observations)
        scales = ravel_pytree(jax.tree.map(scale, _acting(blank)))[0]
        return cls(blank.replace(observations=statistics), scales)

    def weights(self, genes: Any, base: Weights | None = None) -> Weights:
        """Return ``base``, by default the untrained weights, with the policy of ``genes``."""
        base = base or self.blank
        acting = ravel_pytree(_acting(base))[1](genes * self.scales)
        return base.replace(params={"params": base.params["params"] | acting})

    def genes(self, weights: Weights) -> np.ndarray:
        return np.asarray(ravel_pytree(_acting(weights))[0] / self.scales)


def likeliest_action(model: PolicyModel, weights: Weights, obs: Tree) -> jax.Array:
    """Return it for one policy and one observation."""
    obs, first = jax.tree.map(lambda x: jnp.asarray(x)[None, None], (obs, True))
    policy = model.apply(weights, jnp.asarray(model.network.blank_carry(1)), obs, first)[1]
    return policy.sample(jnp.zeros(()))[0, 0]


def _acting(weights: Weights) -> Tree:
    return {name: weights.params["params"][name] for name in ACTING}


def _statistics(model: PolicyModel, blank: Tree, observations: Tree) -> Tree:
    """Go by the bounds, except where random play suggests that they are far too wide."""

    def choose(stated: Moments, seen: Moments) -> Moments:
        fits = (seen.variance > stated.variance / 400) & (stated.variance != 1)
        fits |= seen.variance == 0
        mean = jnp.where(fits & (stated.variance != 1), stated.mean, seen.mean)
        variance = jnp.where(fits, stated.variance, 4 * seen.variance)
        return Moments(mean, variance, jnp.float32(SETTLED))

    stated = normalizing.guess_from_bounds(model.network.observation_space, blank)
    seen = normalizing.observe(jax.tree.map(lambda x: x[None], observations), blank)
    return jax.tree.map(choose, stated, seen, is_leaf=lambda x: isinstance(x, Moments))
