"""Observations with more digits than compiled code keeps, such as positions near 1e9.

On entry to JAX a float64 is rounded and a 64-bit integer overflows. A feature carries the
``remainder`` that is lost, and networks read the exact offset from the first observation.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.core.features import Feature
from shaping.core.upgrades import Addition
from shaping.utils.moments import Moments, is_present
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import leaves

_EXACT = 2**24  # a float32 holds every integer up to this


def is_wide(space: Space[Any]) -> bool:
    """Whether ``space`` has numbers that a float32 cannot tell apart."""
    if not isinstance(space, spaces.Box):
        return False
    if space.low.dtype.kind == "f":
        return space.low.dtype.itemsize > 4
    return bool(np.any(abs(np.array([space.low, space.high], float)) > _EXACT))


def without_wrapping(space: Space[Any]) -> Callable[[Tree], Tree]:
    """Return a function that converts to floats the integers that would overflow in JAX."""
    wide = jax.tree.map(lambda part: is_wide(part) and part.dtype.kind != "f", leaves(space))
    if not any(jax.tree.leaves(wide)):
        return lambda obs: obs
    return lambda obs: jax.tree.map(lambda w, x: x.astype(np.float32) if w else x, wide, obs)


def remainder(x: np.ndarray) -> np.ndarray:
    """Return what JAX drops of each entry, as the sum of two floats on a new last axis."""
    parts = np.zeros((*x.shape, 2), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # such an entry is missing anyway
        if x.dtype.kind == "f":
            lost = x - x.astype(np.float32)
        elif x.dtype.itemsize > 4:
            borrowed = x.astype(f"{x.dtype.kind}4") < 0
            lost = ((x >> 32) + borrowed) * 2.0**32
        else:
            return parts
        parts[..., 0] = lost
        parts[..., 1] = lost - parts[..., 0]
    return parts


def keys_of(path: Any) -> list[Any]:
    """Return the dict keys and tuple indices along a pytree path."""
    return [k.key if isinstance(k, jax.tree_util.DictKey) else k.idx for k in path]


@dataclasses.dataclass(frozen=True)
class WidePart:
    """Picks one wide array from a raw observation."""

    path: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    traceable = True

    @classmethod
    def all_of(cls, space: Space[Any]) -> Tree:
        """Return a pytree like an observation, with a ``WidePart`` or None for each array."""

        def part(path: Any, box: Any) -> WidePart | None:
            return cls(tuple(keys_of(path)), box.shape, box.dtype) if is_wide(box) else None

        return jax.tree.map_with_path(part, leaves(space))

    def __call__(self, obs: Any) -> Any:
        return functools.reduce(operator.getitem, self.path, obs)

    @property
    def feature(self) -> Feature:
        return Feature(self, self._one, encode_rows=self._rows)

    def _one(self, value: Any) -> np.ndarray:
        if isinstance(value, jax.Array):  # which has no further digits
            return np.zeros((*self.shape, 2), np.float32)
        return remainder(np.asarray(value, self.dtype).reshape(self.shape))

    def _rows(self, rows: np.ndarray) -> np.ndarray:
        return remainder(np.asarray(rows, self.dtype).reshape(len(rows), *self.shape))


class Origin(Addition):
    """The observation from which wide parts are measured. It is zero until it is ``known``.

    Attributes:
        terms: For each wide part, the floats that add up to it, on a last axis.
    """

    known: jax.Array
    terms: Tree

    @classmethod
    def create(cls, space: Space[Any]) -> Self | None:
        """Return None if no part of ``space`` is wide."""
        terms = jax.tree.map(lambda part: jnp.zeros((*part.shape, 4)), WidePart.all_of(space))
        return cls(jnp.array(False), terms) if jax.tree.leaves(terms) else None

    def measure(self, obs: Tree, remainders: Tree) -> Tree:
        """Return ``obs`` with its wide parts as float offsets from the origin."""

        def part(x: Array, lost: Array | None, origin: Array | None) -> Array:
            if origin is None:
                return x
            # Large terms come first, so that they cancel before a small one is added.
            return functools.reduce(operator.add, jnp.unstack(_terms(x, lost) - origin, axis=-1))

        return jax.tree.map(part, obs, _or_none(remainders, obs), self.terms)

    def fixed_at(
        self, obs: Tree, remainders: Tree, mask: jax.Array, statistics: Tree
    ) -> tuple[Self, Tree]:
        """Set the origin once, to the first of ``obs`` where ``mask``, unless statistics exist.

        Also return the statistics, whose guess of the mean becomes that observation.
        """
        fresh, row = ~self.known & mask.any(), jnp.argmax(mask)

        def moved(x: Array, lost: Array | None, origin: Array, moments: Moments | None) -> Array:
            if origin is None or moments is None:
                return origin
            first = _terms(x, lost)[row]
            present = is_present(first.sum(axis=-1, keepdims=True))
            return jnp.where(fresh & (moments.count == 0) & present, first, origin)

        def centred(x: Array, origin: Array | None, moments: Moments | None) -> Moments | None:
            if origin is None or moments is None:
                return moments
            return moments.replace(mean=jnp.where(fresh & (moments.count == 0), 0, moments.mean))

        terms = jax.tree.map(moved, obs, _or_none(remainders, obs), self.terms, statistics)
        origin = self.replace(known=self.known | fresh, terms=terms)
        return origin, jax.tree.map(centred, obs, terms, statistics)


def _or_none(remainders: Tree, obs: Tree) -> Tree:
    return jax.tree.map(lambda _: None, obs) if remainders is None else remainders


def _terms(x: Array, lost: Array | None) -> jax.Array:
    """Return four floats that add up exactly to each entry, the largest first."""
    x = jnp.asarray(x)
    lost = jnp.zeros((*x.shape, 2)) if lost is None else lost
    if jnp.issubdtype(x.dtype, jnp.floating):
        terms = x, lost[..., 0], lost[..., 1], jnp.zeros_like(x)
    else:
        terms = lost[..., 0], lost[..., 1], (x >> 16) * 2.0**16, x & 0xFFFF
    return jnp.stack(terms, axis=-1, dtype=jnp.float32)
