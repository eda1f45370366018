"""Steps to learn from: those of a dataset, or an agent's latest."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnasium import Space

from shaping.core.contract import Transition
from shaping.utils.moments import or_zero
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import zeros

MOST_BYTES = 2**26


def fitting(observations: Space[Tree], size: int) -> int:
    """Return how many steps have observations of ``size`` bytes."""
    return math.ceil(size / (1 + 2 * sum(x.nbytes for x in jax.tree.leaves(zeros(observations)))))


class Steps(struct.PyTreeNode):
    """Steps ``[N]``, in the order in which they happened.

    Attributes:
        later: How many of the rows that follow belong to the same episode.
    """

    obs: Tree
    action: Tree
    next_obs: Tree
    terminated: Array
    valid: Array
    later: Array
    reward: Array

    @classmethod
    def blank(cls, observations: Space[Tree], actions: Space[Tree], rows: int) -> Self:
        """Return up to ``rows`` invalid steps, or fewer if observations are large."""
        rows = min(rows, fitting(observations, MOST_BYTES))
        obs, no, later = zeros(observations, rows), np.zeros(rows, bool), np.zeros(rows, np.int32)
        return cls(obs, zeros(actions, rows), obs, no, no, later, np.zeros(rows, np.float32))

    def __len__(self) -> int:
        return len(self.valid)

    def at(self, rows: Array) -> Self:
        return jax.tree.map(lambda x: jnp.asarray(x)[rows], self)

    def draw(self, key: jax.Array, *shape: int) -> jax.Array:
        """Return the numbers of random valid rows."""
        return jax.random.choice(key, len(self), shape, p=1.0 * self.valid)

    def ahead(self, rows: jax.Array, by: Array) -> jax.Array:
        """Return the rows that come ``by`` steps later, or else the last of their episodes."""
        return rows + jnp.minimum(by, jnp.asarray(self.later)[rows])

    def followed_by(self, rollout: Transition) -> Self:
        """Add the valid steps of a rollout ``[T, B]``, and drop as many of the oldest rows."""
        t, valid = jnp.arange(len(rollout.valid))[:, None], jnp.asarray(rollout.valid)
        is_last = rollout.done | ~jnp.roll(valid, -1, axis=0)
        later = jax.lax.cummin(jnp.where(is_last, t, t[-1]), reverse=True) - t
        moves = rollout.obs, rollout.action, rollout.next_obs, rollout.terminated
        new = type(self)(*moves, valid, later, rollout.reward)
        kept = jnp.flatnonzero(valid.T, size=valid.size)

        def joined(old: jax.Array, new: jax.Array) -> jax.Array:
            new = jax.lax.collapse(jnp.asarray(or_zero(new)).swapaxes(0, 1), 0, 2)[kept]
            both = jnp.concatenate([old, new.astype(old.dtype)])
            return jax.lax.dynamic_slice_in_dim(both, valid.sum(), len(old))

        return jax.tree.map(joined, self, new)
