"""Gymnasium spaces as pytrees of arrays. Text stays on the host, where features can read it."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.contract import Tree
from shaping.errors import ShapingError

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How raw observations become the arrays that networks read.

    Attributes:
        space: The space of the results.
        gather: Maps ``B`` raw observations to new arrays ``[B, ...]``.
        convert: Finishes the work on those arrays, on the host or in compiled code.
    """

    space: Space[Any]
    gather: Callable[[Sequence[Any]], Tree]
    convert: Callable[[Tree], Tree] = lambda arrays: arrays

    def encode(self, observations: Sequence[Any]) -> Tree:
        return self.convert(self.gather(observations))

    def encode_one(self, observation: Any) -> Tree:
        """Return a batch of one, on the host or in compiled code."""
        if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(observation)):
            return self.convert(jax.tree.map(lambda x: x[None], observation))
        return self.encode([observation])


def default_encoding(space: Space[Any]) -> Encoding:
    """Keep every array of ``space`` as it is, and drop its text."""
    numeric = _without_text(space)
    gather, parts = functools.partial(_batch, numeric), leaves(space)
    if not any(map(is_text, jax.tree.leaves(parts))):
        return Encoding(numeric, gather)
    drop = functools.partial(jax.tree.map, lambda part, x: () if is_text(part) else x, parts)
    return Encoding(numeric, gather, drop)  # compiled environments give their text as a Choice


def is_text(space: Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


def leaves(space: Space[Any]) -> Tree:
    """Return a pytree with the structure of an observation, and a space at each leaf."""
    if isinstance(space, spaces.Dict):
        return {name: leaves(part) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(leaves(part) for part in space)
    return space


def zeros(space: Space[Any], *batch: int) -> Tree:
    """Return a batch of blank observations."""
    return jax.tree.map(lambda leaf: np.zeros((*batch, *leaf.shape), leaf.dtype), leaves(space))


def rows(batch: Any, size: int) -> list[Any]:
    """Split a batch of ``size`` observations, which may be nested."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in rows(tuple(batch.values()), size)]
    if isinstance(batch, tuple):
        return list(zip(*(rows(part, size) for part in batch), strict=True)) or [()] * size
    return list(batch)


def stack(trees: Sequence[Tree]) -> Tree:
    """Stack equal pytrees along a new first axis, on the host."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def _without_text(space: Space[Any]) -> Space[Any]:
    if isinstance(space, _ARRAYS):
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _without_text(part) for name, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_without_text(part) for part in space])
    if is_text(space):
        return spaces.Tuple([])
    raise ShapingError(
        f"The space {space} has no fixed shape. Wrap the environment so that it uses only Box, "
        "Discrete, MultiDiscrete, MultiBinary and Text spaces, alone or in a Dict or Tuple."
    )


def _batch(space: Space[Any], values: Sequence[Any]) -> Tree:
    if isinstance(space, spaces.Dict):
        return {name: _batch(part, [v[name] for v in values]) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_batch(part, [v[i] for v in values]) for i, part in enumerate(space))
    return np.array(values, space.dtype).reshape(len(values), *(space.shape or ()))
