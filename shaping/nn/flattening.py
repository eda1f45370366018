"""Observations in the two forms that stable-baselines3's policies read quickly."""

import functools
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.nn.encoders import EmbeddedGrid, is_image, symbol_ranges
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding, leaves, zeros

MOST_INPUTS = 2**20  # a rollout of more would take tens of gigabytes


def flattened(encoding: Encoding) -> Encoding:
    """Join everything but images into one vector, with symbols one-hot.

    The result is that vector, or a lone image, or else a Dict of them.
    """
    parts = jax.tree.leaves(leaves(encoding.space))
    inputs = sum(ranges[1].sum(dtype=float) for ranges in map(symbol_ranges, parts) if ranges)
    if inputs > MOST_INPUTS or any(isinstance(part, EmbeddedGrid) for part in parts):
        raise ShapingError(
            "This observation needs a learned embedding, which only agent=ppo has. Use that agent, "
            "or another env.view."
        )

    def space_of(blank: np.ndarray) -> spaces.Box:
        low, high = (0, 255) if blank.dtype == np.uint8 else (-np.inf, np.inf)
        return spaces.Box(low, high, blank.shape[1:], blank.dtype.type)

    boxes = {name: space_of(x) for name, x in _flatten(parts, zeros(encoding.space, 1)).items()}
    space: Any = spaces.Dict([*boxes.items()]) if len(boxes) > 1 else next(iter(boxes.values()))
    return Encoding(space, encoding.gather, functools.partial(_convert, encoding, parts))


def _convert(encoding: Encoding, parts: list[Space[Any]], raw: Tree) -> Tree:
    named = _flatten(parts, encoding.convert(raw))
    return named if len(named) > 1 else next(iter(named.values()))


def _flatten(parts: list[Space[Any]], obs: Tree) -> dict[str, np.ndarray]:
    pairs = list(zip(parts, jax.tree.leaves(obs), strict=True))
    images = [x[..., None] if x.ndim == 3 else x for space, x in pairs if is_image(space)]
    vectors = [_vector(space, x) for space, x in pairs if not is_image(space)]
    named = {f"image_{i}": image for i, image in enumerate(images)}
    return named | ({"vector": np.concatenate(vectors, 1, dtype=np.float32)} if vectors else {})


def _vector(space: Space[Any], x: np.ndarray) -> np.ndarray:
    x = x.reshape(len(x), -1)
    if not (ranges := symbol_ranges(space)):
        return x
    starts, sizes = ranges
    hot = np.zeros((len(x), sizes.sum(dtype=int)), np.float32)
    columns = np.clip(x - starts, 0, sizes - 1) + np.cumsum(sizes, dtype=int) - sizes
    np.put_along_axis(hot, columns, 1, axis=1)
    return hot
