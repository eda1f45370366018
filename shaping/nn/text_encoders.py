"""Networks that read an instruction, and an observation conditioned on it."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.core.words import MISSION, UNKNOWN, Words
from shaping.nn.encoders import Encoder, numbered
from shaping.utils.pytree import Tree

MEANING, FILTERS = 32, 8  # the widths of an instruction and of a filtered cell


def is_instructed(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict) and isinstance(space.spaces.get(MISSION), Words)


def is_grid(space: Space[Any]) -> bool:
    """Whether ``space`` is rows and columns of cells, each with the same symbols."""
    if not isinstance(space, spaces.MultiDiscrete) or space.nvec.ndim not in (2, 3):
        return False
    return bool(np.all(space.nvec == space.nvec[0, 0]) and not space.start.any())


def symbols_of(grid: Any) -> np.ndarray:
    """Return how many values each symbol of a cell has."""
    return np.ravel(grid.nvec[0, 0]).astype(int)


class Sentence(nn.Module):
    """Maps words ``[..., L]`` to ``[..., width]``: the sum of word times position embeddings.

    It keeps word order at a fraction of a recurrent network's cost (Sukhbaatar et al., 2015).
    """

    size: int
    width: int

    @nn.compact
    def __call__(self, words: jax.Array) -> jax.Array:
        table = self.param("words", nn.initializers.normal(1), (self.size, self.width))
        places = self.param("places", nn.initializers.normal(1), (words.shape[-1], self.width))
        known = (words > UNKNOWN)[..., None]
        total = (jnp.asarray(table)[words] * places * known).sum(axis=-2)
        return total / jnp.sqrt(jnp.maximum(known.sum(axis=-2), 1))


class MissionEncoder(nn.Module):
    """An ``Encoder`` for observations with a mission, which sets the filters over a grid's cells.

    One filter can then pick out "the red ball", whichever colour and object the mission names.
    """

    space: Any

    @nn.compact
    def __call__(self, obs: Tree) -> jax.Array:
        words = int(self.space[MISSION].nvec[0])
        meaning = Sentence(words, MEANING, name="Sentence_0")(obs[MISSION])
        parts, names = [meaning], numbered("Encoder")
        for name, part in self.space.items():
            if is_grid(part):
                parts.append(self._filter(part, obs[name], meaning))
            elif name != MISSION and jax.tree.leaves(obs[name]):
                parts.append(Encoder(part, name=next(names))(obs[name]))
        return jnp.concatenate(parts, axis=1)

    def _filter(self, space: Any, grids: jax.Array, meaning: jax.Array) -> jax.Array:
        normal, sizes = nn.initializers.normal, symbols_of(space)
        dense = nn.Dense(sizes.sum() * FILTERS, kernel_init=normal(0.02), bias_init=normal(0.5))
        filters = dense(meaning).reshape(len(grids), -1, FILTERS)
        # Indexing by symbol takes half the time of a product with one-hot cells.
        rows = grids.reshape(len(grids), -1, len(sizes)) + (np.cumsum(sizes) - sizes)
        pick = functools.partial(jnp.take_along_axis, filters, axis=1, mode="clip")
        cells = sum(pick(rows[..., i, None]) for i in range(len(sizes)))
        return nn.relu(cells).reshape(len(grids), -1)
