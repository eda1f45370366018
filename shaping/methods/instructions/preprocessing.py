"""A pretrained model's own encoding of raw observations, so that it suits any wrapper or policy."""

import functools
import operator
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.nn.encoders import holds_pixels, symbol_ranges
from shaping.nn.wide_numbers import keys_of
from shaping.utils.errors import ShapingError
from shaping.utils.moments import is_present
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import leaves

MAX_SYMBOLS = 64  # integers that stay below this in the demonstrations count as symbols


class InputSpec(NamedTuple):
    """Describes one array of an observation, as JSON data.

    Attributes:
        path: The keys that lead to it.
        kind: ``"symbols"``, ``"pixels"`` of bytes, ``"shades"`` from 0 to 1, or ``"numbers"``.
        origin, size: The first symbol and how many there are, or the mean and the spread.
    """

    path: list[Any]
    shape: list[int]
    kind: str
    origin: Any = 0
    size: Any = 1

    @property
    def space(self) -> Space[Any]:
        if self.kind == "symbols":
            return spaces.MultiDiscrete(np.broadcast_to(self.size, self.shape or [1]))
        if self.kind == "pixels":
            return spaces.Box(0, 255, self.shape, np.uint8)
        if self.kind == "shades":
            return spaces.Box(0, 1, self.shape)
        return spaces.Box(-np.inf, np.inf, self.shape)

    def convert(self, x: Array) -> Array:
        """Return values with any leading axes as the members of ``space``."""
        if self.kind == "pixels":
            return x.astype(np.uint8)
        if self.kind == "symbols":
            return x.astype(np.int32) - np.array(self.origin).astype(np.int32)
        z = ((x - np.array(self.origin)) / np.array(self.size)).clip(-10, 10)
        xp: Any = jnp if isinstance(z, jax.Array) else np
        return xp.where(is_present(x), z, 0).astype(np.float32)


Inputs: TypeAlias = tuple[InputSpec, ...]


def measure(space: Space[Any], observations: Tree) -> Inputs:
    """Describe each array in a batch of ``observations``."""
    if not jax.tree.leaves(observations):
        raise ShapingError("The demonstrations' observations hold only text. Use learn for those.")
    named = jax.tree.leaves_with_path(leaves(space))
    parts = zip(named, jax.tree.leaves(observations), strict=True)
    return tuple(_measure(keys_of(path), part, x) for (path, part), x in parts)


def preprocess(inputs: Inputs, obs: Any, batch: int = 0) -> tuple[Array, ...]:
    """Pick and convert the arrays of a raw observation, or of those with ``batch`` leading axes."""
    return tuple(part.convert(_pick(part, obs, batch)) for part in inputs)


def _pick(part: InputSpec, obs: Any, batch: int) -> Array:
    try:
        x = functools.reduce(operator.getitem, part.path, obs)
        x = x if isinstance(x, jax.Array) else np.asarray(x)
        kinds = "biuf" if part.kind in ("numbers", "shades") else "biu"
        fits = list(x.shape[batch:]) == part.shape and x.dtype.kind in kinds
    except (LookupError, TypeError, ValueError):
        fits = False
    if not fits:
        name = "obs" + "".join(f"[{key!r}]" for key in part.path)
        raise ShapingError(
            f"The model was pretrained on observations in which {name} has the shape "
            f"{tuple(part.shape)} and holds {part.kind}, unlike this environment's. "
            "Pretrain one on this environment."
        )
    return x


def _measure(path: list[Any], space: Space[Any], x: np.ndarray) -> InputSpec:
    shape = list(space.shape or ())
    if ranges := symbol_ranges(space):
        return InputSpec(path, shape, "symbols", *(r.reshape(shape).tolist() for r in ranges))
    if x.dtype.kind in "biu" and 0 <= x.min() <= x.max() < MAX_SYMBOLS:
        cells = x.reshape(-1, shape[-1] if len(shape) == 3 else 1)  # MiniGrid's have three each
        return InputSpec(path, shape, "symbols", 0, (cells.max(axis=0).astype(int) + 1).tolist())
    if holds_pixels(space):
        return InputSpec(path, shape, "pixels" if x.dtype == np.uint8 else "shades")
    known: Any = np.ma.array(x, float, mask=~is_present(x), copy=True)
    known.data[known.mask] = 0
    mean, spread = np.ma.filled(known.mean(axis=0), 0), np.ma.filled(known.std(axis=0), 1)
    return InputSpec(path, shape, "numbers", mean.tolist(), (spread + 1e-6).tolist())
