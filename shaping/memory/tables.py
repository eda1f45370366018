"""Hash tables that live in compiled code: of visit counts, and of any numbers."""

from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from pydantic import Field

from shaping.core.contract import Metrics
from shaping.core.traits import Metric
from shaping.utils.batching import anywhere
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree

PROBES = 16
MAX_SLOTS = 2**28  # 3 GiB
MAX_COUNT = np.uint32(2**31)  # counts saturate here, so that they never overflow to "new"

Capacity = Annotated[int, Field(ge=PROBES, le=MAX_SLOTS)]
OVERFLOWS = Metric(
    "A count table filled before it could grow ({}), so some new keys counted as seen. A method "
    "that adds several keys in each step needs a larger capacity."
)


class CountTable(struct.PyTreeNode):
    """Counts of 64-bit keys ``uint32[B, 2]``, in one row for all environments or a row for each.

    A row is made of levels, in each of which a key has ``PROBES`` places. Its first word chooses
    those, and its second identifies it, so a few new keys in a billion collide with another.
    The host adds a level before the last one fills (see ``growth``), so no key ever moves.

    If the table is not grown, a key that finds all of its places taken shares the first's count.
    It then earns less than it should, never more, and each such visit is an overflow.

    A key ``uint32[B, 4]`` ends in its format-1 hash, by which inherited slots go on counting it.

    Attributes:
        tag: ``[rows, capacity]``, which key a slot holds.
        count: ``[rows, capacity]``, that key's visits.
        stamp: ``[rows, capacity]``, the epoch in which a slot was taken.
        epoch: ``[rows]``. Slots of earlier epochs are free, so clearing a row costs nothing.
        overflows: Visits that found no slot, since it last grew.
        sizes: The slots in each level, once there are several.
        inherited: ``[rows, capacity]``, the slots that were in use in a file of format 1.
    """

    tag: jax.Array
    count: jax.Array
    stamp: jax.Array
    epoch: jax.Array
    overflows: jax.Array
    sizes: jax.Array | None = None
    inherited: jax.Array | None = None

    @classmethod
    def create(cls, capacity: int, rows: int = 1) -> Self:
        if rows * capacity > MAX_SLOTS:
            raise ShapingError(
                f"Counting {capacity} keys in each of {rows} environments would take "
                f"{12 * rows * capacity / 2**30:.0f} GiB. Lower the shaper's capacity."
            )
        tag, count, stamp = (jnp.zeros((rows, capacity), jnp.uint32) for _ in range(3))
        return cls(tag, count, stamp, jnp.ones(rows, jnp.uint32), jnp.zeros((), jnp.uint32))

    def clear(self, mask: jax.Array) -> Self:
        """Empty the rows where ``mask``."""
        return self.replace(epoch=self.epoch + mask)

    def locate(self, keys: jax.Array) -> jax.Array:
        """Return each key's slot, or the capacity if it has none."""
        slot, found, _ = self._find(keys)
        return jnp.where(found, slot, self.tag.shape[1])

    def add(self, keys: jax.Array, mask: jax.Array) -> tuple[Self, jax.Array]:
        """Count a visit where ``mask``; return each key's count, this batch's visits included."""
        # A single row is usually a large one, which only the second way never copies.
        add = self._add_apart if 1 < len(self.epoch) == len(keys) else self._add_together
        table, visits = add(keys, mask)
        return table, jnp.maximum(visits, 1).astype(jnp.float32)

    def diagnostics(self) -> Metrics:
        """Return the share of the fullest row in use, and the overflows so far."""
        fill = (self.stamp == self.epoch[:, None]).sum(axis=1).max() / self.stamp.shape[1]
        return {"fill": fill, "overflows": self.overflows}

    def last_level(self) -> tuple[jax.Array, jax.Array]:
        """Return its size, and the most keys in any row of it. Leading axes may index runs."""
        slots = self.stamp.shape[-1]
        size = jnp.asarray(slots) if self.sizes is None else self.sizes[..., -1].max().astype(int)
        used = (self.stamp == self.epoch[..., None]) & (jnp.arange(slots) >= slots - size)
        return size, used.sum(axis=-1).max()

    def with_level(self, size: int) -> Self:
        """Add ``size`` slots, a power of two, to each row. Leading axes may index runs."""
        zero = 0 * self.overflows  # sharded across devices as the runs are
        sizes = zero[..., None] + self.tag.shape[-1] if self.sizes is None else self.sizes
        arrays, slots = (self.tag, self.count, self.stamp, self.inherited), self.tag.shape[-1]
        tag, count, stamp, inherited = jax.tree.map(lambda x: resized(x, slots + size), arrays)
        sizes = jnp.concatenate([sizes, zero[..., None] + size], axis=-1)
        return type(self)(tag, count, stamp, self.epoch, zero, sizes, inherited)

    def _add_apart(self, keys: jax.Array, mask: jax.Array) -> tuple[Self, jax.Array]:
        """Add keys that each have a row to themselves."""
        row, (slot, found, wants) = self._row(keys), self._find(keys, mask)
        visits = jnp.minimum(jnp.where(wants, 0, self.count[row, slot]) + mask, MAX_COUNT)
        overflows = self.overflows + jnp.sum(mask & ~found & ~wants, dtype=jnp.uint32)
        count = self.count.at[row, slot].set(visits)
        return self._claim(keys, slot, wants).replace(count=count, overflows=overflows), visits

    def _add_together(self, keys: jax.Array, mask: jax.Array) -> tuple[Self, jax.Array]:
        """Add keys to one row. Where two want a slot, one gets it and the other tries again."""
        row = self._row(keys)

        def attempt(carry: Tree) -> Tree:
            table, slot, wants, _, _ = carry
            table = table._claim(keys, slot, wants)
            slot, found, wants = table._find(keys, mask)
            settled = ~anywhere(wants)
            # Counting happens inside the loop because, outside it, XLA copies the whole table.
            count = table.count.at[row, slot].add((mask & settled).astype(jnp.uint32))
            count = count.at[row, slot].min(MAX_COUNT)
            overflows = table.overflows + jnp.sum(mask & settled & ~found, dtype=jnp.uint32)
            table = table.replace(count=count, overflows=overflows)
            return table, slot, wants, count[row, slot], ~settled

        slot, _, wants = self._find(keys, mask)
        start = self, slot, wants, jnp.zeros(len(keys), jnp.uint32), jnp.array(True)
        table, _, _, visits, _ = jax.lax.while_loop(lambda carry: carry[-1], attempt, start)
        return table, visits

    def _claim(self, keys: jax.Array, slot: jax.Array, wants: jax.Array) -> Self:
        row = self._row(keys)
        at = row, jnp.where(wants, slot, self.tag.shape[1])  # beyond the end, nothing is written
        return self.replace(
            tag=self.tag.at[at].set(keys[:, 1], mode="drop"),
            count=self.count.at[at].set(0, mode="drop"),
            stamp=self.stamp.at[at].set(self.epoch[row], mode="drop"),
        )

    def _row(self, keys: jax.Array) -> jax.Array:
        return jnp.arange(len(keys)) % len(self.epoch)

    def _find(
        self, keys: jax.Array, mask: jax.Array | bool = False
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return each key's slot, whether it is there, and whether it has yet to claim it."""
        row, slots = self._row(keys)[:, None], self._places(keys)
        free = self.stamp[row, slots] != self.epoch[row]
        match = ~free & (self.tag[row, slots] == keys[:, 1:2])
        if self.inherited is not None and keys.shape[1] > 2:
            legacy = self._places(keys[:, 2:])[:, :PROBES]
            kept = self.inherited[row, legacy] & (self.tag[row, legacy] == keys[:, 3:])
            pairs = (legacy, slots), (kept, match), (jnp.zeros_like(kept), free)
            slots, match, free = (jnp.concatenate(pair, axis=1) for pair in pairs)
        best = jnp.argmax(2 * match + free, axis=1, keepdims=True)
        found = match.any(axis=1)
        return jnp.take_along_axis(slots, best, 1)[:, 0], found, mask & ~found & free.any(axis=1)

    def _places(self, keys: jax.Array) -> jax.Array:
        """Return the slots that each key may have, the first level's first."""
        walk = keys[:, :1] + jnp.arange(PROBES, dtype=jnp.uint32) * (keys[:, 1:2] | 1)
        if self.sizes is None:
            return jnp.asarray(walk % self.tag.shape[1])
        sizes = jnp.asarray(self.sizes)[:, None]
        return (walk[:, None] % sizes + sizes.cumsum(axis=0) - sizes).reshape(len(keys), -1)


class Slotted(struct.PyTreeNode):
    """Holds a ``CountTable``, and beside it arrays with an entry for each of its slots."""

    def fitted(self) -> Self:
        """Return it with those arrays as long as the table, which may have grown."""
        raise NotImplementedError


def resized(entries: jax.Array, size: int, axis: int = -1, blank: float = 0.0) -> jax.Array:
    """Cut ``entries`` to ``size`` along ``axis``, or add blank ones."""
    widths = [(0, 0, 0)] * entries.ndim
    widths[axis] = (0, size - entries.shape[axis], 0)
    return jax.lax.pad(entries, jnp.asarray(blank, entries.dtype), widths)


class ValueTable(Slotted):
    """A number for each key, and 0 for all others."""

    keys: CountTable
    values: jax.Array

    @classmethod
    def create(cls, capacity: int) -> Self:
        return cls(CountTable.create(capacity), jnp.zeros(capacity))

    def fitted(self) -> Self:
        return self.replace(values=resized(self.values, self.keys.tag.shape[-1]))

    def get(self, keys: jax.Array) -> jax.Array:
        return self.values.at[self.keys.locate(keys)].get(mode="fill", fill_value=0)

    def put(self, keys: jax.Array, values: jax.Array) -> Self:
        table, _ = self.keys.add(keys, jnp.ones(len(keys), bool))
        return type(self)(table, self.values.at[table.locate(keys)].set(values, mode="drop"))
