"""Gymnasium spaces as pytrees of arrays. The rest stays on the host, where features can read it."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Tree

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Shapeless(spaces.Tuple):
    """Stands for a space with no fixed shape, such as a Graph. It holds no arrays."""

    def __init__(self, original: Space[Any]) -> None:
        super().__init__([])
        self.original = original

    def __repr__(self) -> str:
        return repr(self.original)


def _unchanged(arrays: Tree) -> Tree:
    return arrays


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
    convert: Callable[[Tree], Tree] = _unchanged

    def encode(self, observations: Sequence[Any]) -> Tree:
        return self.convert(self.gather(observations))

    def encode_one(self, observation: Any) -> Tree:
        """Return a batch of one, on the host or in compiled code."""
        if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(observation)):
            return self.convert(jax.tree.map(lambda x: x[None], observation))
        return self.encode([observation])


def default_encoding(space: Space[Any]) -> Encoding:
    """Keep every array of ``space`` as it is, and drop its text and its shapeless parts."""
    numeric = _only_arrays(space)
    gather, parts = functools.partial(_batch, numeric), _map(_unchanged, space)
    if not any(map(is_text, jax.tree.leaves(parts))):
        return Encoding(numeric, gather)
    # Compiled environments give their text as a Choice.
    return Encoding(numeric, gather, functools.partial(_without_text, parts))


def is_text(space: Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


def leaves(space: Space[Any]) -> Tree:
    """Return a pytree with the structure of an observation, and a space at each leaf.

    Code that reads observations or actions as arrays calls this, so shapeless spaces are refused.
    """

    def readable(part: Space[Any]) -> Space[Any]:
        if isinstance(part, Shapeless):
            raise ShapingError(
                f"The space {part} has no fixed shape, and this method needs its arrays. Give the "
                "method a function of the observation, such as encoder= or key=, or wrap the "
                "environment so that it uses Box, Discrete, MultiDiscrete and MultiBinary spaces."
            )
        return part

    return _map(readable, space)


def outline(space: Space[Any]) -> Tree:
    """Return the shapes alone, since a compiled task's bounds may differ from the original's."""
    return jax.tree.map(lambda s: s if isinstance(s, spaces.Discrete) else s.shape, leaves(space))


def zeros(space: Space[Any], *batch: int) -> Tree:
    """Return a batch of blank observations."""

    def blank(part: Any) -> Tree:
        return () if isinstance(part, Shapeless) else np.zeros((*batch, *part.shape), part.dtype)

    return _map(blank, space)


def rows(batch: Any, size: int) -> list[Any]:
    """Split a batch of ``size`` observations, which may be nested."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in rows(tuple(batch.values()), size)]
    if isinstance(batch, tuple):
        return list(zip(*(rows(part, size) for part in batch), strict=True)) or [()] * size
    return list(batch)


def members(space: Space[Any], batch: Any, size: int) -> list[Any]:
    """Split a vector environment's batch of ``size`` members of ``space``.

    Only the space can tell a batch of tuples from a tuple of texts or graphs.
    """
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        parts = {name: members(part, batch[name], size) for name, part in space.items()}
        return [{name: part[i] for name, part in parts.items()} for i in range(size)]
    if isinstance(space, spaces.Tuple) and isinstance(batch, tuple | list):
        columns = [members(part, batch[k], size) for k, part in enumerate(space)]
        return [tuple(column[i] for column in columns) for i in range(size)]
    return list(batch)


def stack(trees: Sequence[Tree]) -> Tree:
    """Stack equal pytrees along a new first axis, on the host."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def _map(function: Callable[[Any], Tree], space: Space[Any]) -> Tree:
    if isinstance(space, spaces.Dict):
        return {name: _map(function, part) for name, part in space.items()}
    if isinstance(space, spaces.Tuple) and not isinstance(space, Shapeless):
        return tuple(_map(function, part) for part in space)
    return function(space)


def _only_arrays(space: Space[Any]) -> Space[Any]:
    if isinstance(space, (*_ARRAYS, Shapeless)):
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _only_arrays(part) for name, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_only_arrays(part) for part in space])
    return spaces.Tuple([]) if is_text(space) else Shapeless(space)


def _without_text(parts: Tree, obs: Tree) -> Tree:
    return jax.tree.map(lambda part, x: () if is_text(part) else x, parts, obs)


def _batch(space: Space[Any], values: Sequence[Any]) -> Tree:
    if isinstance(space, spaces.Dict):
        return {name: _batch(part, [v[name] for v in values]) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_batch(part, [v[i] for v in values]) for i, part in enumerate(space))
    try:
        return np.array(values, space.dtype).reshape(len(values), *(space.shape or ()))
    except (ValueError, OverflowError) as error:
        raise ShapingError(
            f"An observation or action does not fit its space, {space} ({first_line(error)}). "
            "Correct the value or the space."
        ) from error
