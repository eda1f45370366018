"""Standardising observations. Only their Box parts need it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.nn.encoders import holds_pixels, is_large
from shaping.nn.optimize import as_batch
from shaping.utils.moments import Moments, is_present, or_zero
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves

LARGE_ROLLOUT = 2**22  # numbers, which are read step by step so as not to hold them all as floats


def init_statistics(space: Space[Any], wanted: bool = True, images: bool = False) -> Tree:
    """Return a pytree like an observation, with ``Moments`` or None for each part."""

    def of(part: Space[Any]) -> Moments | None:
        fits = isinstance(part, spaces.Box) and (images or not holds_pixels(part))
        is_text = is_large(part) and np.dtype(part.dtype).itemsize == 1  # too long to be floats
        return Moments.create(part.shape or ()) if wanted and fits and not is_text else None

    return jax.tree.map(of, leaves(space))


def guess_from_bounds(space: Space[Any], statistics: Tree) -> Tree:
    """Assume that bounded entries are uniform, until the first batch arrives."""

    def part(box: Any, moments: Moments | None) -> Moments | None:
        if moments is None:
            return None
        low, high = (np.clip(x.astype(float), -1e12, 1e12) for x in (box.low, box.high))
        bounded = high - low < 1e9  # the largest float often stands for no bound
        mean, variance = jnp.where(bounded, (low + high) / 2, 0), (high - low) ** 2 / 12
        return moments.replace(mean=mean, variance=jnp.where(bounded, variance, 1))

    return jax.tree.map(part, leaves(space), statistics)


def standardize(obs: Tree, statistics: Tree, limit: float = 10) -> Tree:
    """Return ``obs`` in standard deviations from the mean, clipped at ``limit``.

    A missing entry reads as the mean, or as zero in a part without statistics.
    """

    def part(x: jax.Array, moments: Moments | None) -> jax.Array:
        if moments is None:
            return jnp.asarray(or_zero(x))
        return jnp.where(is_present(x), jnp.clip(moments.standardize(x), -limit, limit), 0)

    return jax.tree.map(part, obs, statistics)


def observe(obs: Tree, statistics: Tree, valid: jax.Array | None = None) -> Tree:
    """Add observations ``[T, B]`` to the statistics."""

    def part(x: jax.Array, moments: Moments | None) -> Moments | None:
        if moments is None:
            return None
        if x.size <= LARGE_ROLLOUT:
            return moments.update(as_batch(x), None if valid is None else valid.ravel())
        return jax.lax.scan(lambda moments, now: (moments.update(*now), None), moments, (x, valid))[
            0
        ]

    return jax.tree.map(part, obs, statistics)
