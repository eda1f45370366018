"""Embeddings that a bonus keeps, in arrays of a fixed size.

A matrix product finds neighbours quickly, but rounds too coarsely to detect duplicates, so their
distances are then computed exactly.
"""

import math
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from shaping.core.contract import Metrics
from shaping.nn.networks import squared
from shaping.utils.errors import ShapingError

MAX_BYTES = 2**31


def require_room(what: str, shape: tuple[int, ...], remedy: str) -> None:
    """Refuse an array of floats that is too large to keep."""
    if (size := 4 * math.prod(shape)) > MAX_BYTES:
        raise ShapingError(
            f"{what} would take {size / 2**30:,.1f} GiB ({' x '.join(map(str, shape))} numbers), "
            f"and the limit is {MAX_BYTES / 2**30:.0f}. Lower {remedy}, or use fewer environments."
        )


class EpisodicMemory(struct.PyTreeNode):
    """Each environment's latest embeddings ``[B, capacity, D]`` of this episode.

    Attributes:
        norms: Their squared norms.
        latest: The newest, which is written only at the next comparison. A write after a read
            would make XLA copy the whole memory in every step.
    """

    items: jax.Array
    norms: jax.Array
    latest: jax.Array
    added: jax.Array

    @classmethod
    def create(cls, num_envs: int, capacity: int, dimension: int) -> Self:
        shape = num_envs, capacity, dimension
        require_room("The episodic memory", shape, "the shaper's capacity or dimension")
        latest = jnp.zeros((num_envs, dimension))
        return cls(jnp.zeros(shape), jnp.zeros(shape[:2]), latest, jnp.zeros(num_envs, int))

    def restart(self, first: jax.Array, mask: jax.Array) -> Self:
        """Where ``mask``, forget everything, and keep ``first``."""
        latest = jnp.where(mask[:, None], first, self.latest)
        return self.replace(latest=latest, added=jnp.where(mask, 1, self.added))

    def add(self, item: jax.Array, mask: jax.Array) -> tuple[Self, jax.Array]:
        """Add ``item``; return its rough squared distances ``[B, capacity]`` to the earlier ones.

        They are infinite for empty slots.
        """
        rows, capacity, _ = self.items.shape
        at = jnp.arange(rows), jnp.where(mask, (self.added - 1) % capacity, capacity)
        items = self.items.at[at].set(self.latest, mode="drop")
        norms = self.norms.at[at].set(squared(self.latest), mode="drop")
        products = jnp.einsum("bcd,bd->bc", items, item, precision="highest")
        rough = jnp.maximum(norms + squared(item)[:, None] - 2 * products, 0)
        latest = jnp.where(mask[:, None], item, self.latest)
        after = self.replace(items=items, norms=norms, latest=latest, added=self.added + mask)
        return after, jnp.where(jnp.arange(capacity) < self.added[:, None], rough, jnp.inf)

    def distances(self, item: jax.Array, slots: jax.Array) -> jax.Array:
        """Return the exact squared distances to the entries in ``slots`` ``[B, k]``."""
        return squared(self.items[jnp.arange(len(slots))[:, None], slots] - item[:, None])

    def diagnostics(self) -> Metrics:
        return {"fill": jnp.minimum(self.added.max() / self.items.shape[1], 1.0)}


class LifelongMemory(struct.PyTreeNode):
    """The latest embeddings ``[capacity, D]`` of all environments together.

    Attributes:
        ids: The number of the step that each came from, counted from 1 and modulo 2^32.
        cursor: The slot that is written next.
        steps: The number of the last step.
    """

    items: jax.Array
    ids: jax.Array
    cursor: jax.Array
    size: jax.Array
    steps: jax.Array

    @classmethod
    def create(cls, num_envs: int, capacity: int, dimension: int) -> Self:
        remedy = "the shaper's capacity"
        require_room("The store of embeddings", (capacity, dimension), remedy)
        require_room("A step's distances to the store", (num_envs, capacity), remedy)
        items, ids = jnp.zeros((capacity, dimension)), jnp.zeros(capacity, jnp.uint32)
        return cls(items, ids, jnp.int32(0), jnp.int32(0), jnp.uint32(0))

    @property
    def ages(self) -> jax.Array:
        """How many entries are newer than each slot's. It is ``size`` or more for an empty one."""
        return (self.cursor - 1 - jnp.arange(len(self.ids))) % len(self.ids)

    @property
    def filled(self) -> jax.Array:
        return self.ages < self.size

    def add(self, items: jax.Array, valid: jax.Array, one_in: int = 1) -> tuple[Self, jax.Array]:
        """Number the valid steps, and keep one in ``one_in``. Return their numbers."""
        ids = self.steps + jnp.cumsum(valid, dtype=jnp.uint32)
        # Multiples of the golden ratio favour no environment, however many there are.
        kept = valid & ((ids - 1) * jnp.uint32(0x9E3779B9) <= jnp.uint32((2**32 - 1) // one_in))
        order, capacity = jnp.cumsum(kept), len(self.ids)
        fits = kept & (order[-1] - order < capacity)
        slots = jnp.where(fits, (self.cursor + order - 1) % capacity, capacity)
        return self.replace(
            items=self.items.at[slots].set(items, mode="drop"),
            ids=self.ids.at[slots].set(ids, mode="drop"),
            cursor=(self.cursor + order[-1]) % capacity,
            size=jnp.minimum(self.size + order[-1], capacity),
            steps=ids[-1],
        ), ids

    def nearest(
        self, items: jax.Array, ids: jax.Array, k: int, among: jax.Array | bool = True
    ) -> jax.Array:
        """Return the distances ``[N, k]`` to the nearest other entries, or 0 past the last one."""
        others = among & self.filled & (self.ids != ids[:, None])
        products = jnp.matmul(items, self.items.T, precision="highest")
        closeness = jnp.where(others, 2 * products - squared(self.items), -jnp.inf)
        best, chosen = jax.lax.top_k(closeness, k)
        distances = jnp.sqrt(squared(self.items[chosen] - items[:, None]))
        return jnp.where(best > -jnp.inf, distances, 0.0)

    def diagnostics(self) -> Metrics:
        return {"fill": self.size / len(self.ids)}
