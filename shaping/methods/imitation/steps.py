"""The steps that a discriminator learns from: the expert's, and the agent's latest."""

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

    @classmethod
    def blank(cls, observations: Space[Tree], actions: Space[Tree], rows: int) -> Self:
        """Return up to ``rows`` invalid steps, or fewer if observations are large."""
        size = sum(x.nbytes for x in jax.tree.leaves(zeros(observations)))
        rows = min(rows, math.ceil(MOST_BYTES / (2 * size + 1)))
        obs, no = zeros(observations, rows), np.zeros(rows, bool)
        return cls(obs, zeros(actions, rows), obs, no, no, np.zeros(rows, np.int32))

    def __len__(self) -> int:
        return len(self.valid)

    def at(self, rows: Array) -> Self:
        return jax.tree.map(lambda x: jnp.asarray(x)[rows], self)

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """Return the numbers of random valid rows."""
        return jax.random.choice(key, len(self), (count,), p=1.0 * self.valid)

    def followed_by(self, rollout: Transition) -> Self:
        """Add the valid steps of a rollout ``[T, B]``, and drop as many of the oldest rows."""
        t, valid = jnp.arange(len(rollout.valid))[:, None], jnp.asarray(rollout.valid)
        is_last = rollout.done | ~jnp.roll(valid, -1, axis=0)
        later = jax.lax.cummin(jnp.where(is_last, t, t[-1]), reverse=True) - t
        new = type(self)(
            rollout.obs, rollout.action, rollout.next_obs, rollout.terminated, valid, later
        )
        kept = jnp.flatnonzero(valid.T, size=valid.size)

        def joined(old: jax.Array, new: jax.Array) -> jax.Array:
            new = jax.lax.collapse(jnp.asarray(or_zero(new)).swapaxes(0, 1), 0, 2)[kept]
            both = jnp.concatenate([old, new.astype(old.dtype)])
            return jax.lax.dynamic_slice_in_dim(both, valid.sum(), len(old))

        return jax.tree.map(joined, self, new)
