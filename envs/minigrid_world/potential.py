"""A ready potential for MiniGrid, from the agent's own view, so that a critic can represent it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from envs.minigrid_world import cells
from envs.minigrid_world.families import Family
from shaping.core.features import traceable
from shaping.utils.pytree import Array


@functools.cache  # another function would be compiled again
def progress(family: Family) -> Callable[[Any], Array]:
    """0.2 for holding a key, and up to 0.3 for nearness to the objective while it is in view."""
    kind, colour = family.objective

    @traceable
    def minigrid_progress(obs: Any) -> Array:
        image = obs["image"]
        wanted = image[..., 0] == kind
        if colour is not None:
            wanted &= image[..., 1] == colour
        holds_key = image[len(image) // 2, -1, 0] == cells.KEY
        return 0.2 * holds_key + 0.3 * (wanted * _nearness(len(image))).max()

    return minigrid_progress


@functools.cache
def _nearness(size: int) -> np.ndarray:
    """1 at the agent, and less with each step away."""
    column, row = np.indices((size, size))
    steps = abs(column - size // 2) + size - 1 - row
    return (1 - steps / (steps.max() + 1)).astype(np.float32)
