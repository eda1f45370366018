"""What a count tells apart: the user's key, or else the whole observation."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.core.features import Choice, Feature, Source
from shaping.memory.hashing import digest, digest_rows, digests, digests_of_rows, joined
from shaping.utils.pytree import Array

WIDEST_CELL = 2.0**-5
CELLS = 256  # at least this many span an entry's bounds
DENOMINATORS = 1000, 1024, 255  # the usual ones of discrete levels
DRIFT = 2.0**-19  # how far rounding errors may move a sum of steps from its level
UNKNOWN = "\0unknown"  # the key of a first state whose info names none

Path = tuple[Any, ...]
Narrow = tuple[Path, tuple[int, ...], bytes]


@dataclasses.dataclass(frozen=True)
class WholeObservation:
    """The key that is all of an observation, text included.

    Measurements never repeat exactly, so each is rounded to a cell: of 1/32, or finer between
    narrow bounds. An array of integers, or of fractions over one of the ``DENOMINATORS``, is
    discrete, and loses only its rounding errors.

    Attributes:
        narrow: For each array with finer cells: its path, its shape and the cells' widths.
    """

    narrow: tuple[Narrow, ...] = ()

    traceable = only_reads = True

    def __call__(self, obs: Any) -> Any:
        return obs

    def encode(self, lifelong: bool, obs: Any) -> Array:
        key = digest(self._cells(obs, ()))
        return joined(key, digest(_without_text(obs), legacy=True)) if lifelong else key

    def encode_rows(self, lifelong: bool, rows: np.ndarray) -> np.ndarray:
        cells = self._rounded(rows, (), 1)
        if not lifelong:
            return digest_rows(cells)
        if cells is rows:
            return digests_of_rows(rows)
        return np.concatenate([digest_rows(cells), digest_rows(rows, legacy=True)], axis=1)

    def _cells(self, part: Any, path: Path) -> Any:
        if isinstance(part, Mapping):
            return {name: self._cells(item, (*path, name)) for name, item in part.items()}
        if isinstance(part, tuple | list):
            return tuple(self._cells(item, (*path, i)) for i, item in enumerate(part))
        if isinstance(part, float | np.ndarray | np.floating | jax.Array):
            array = part if isinstance(part, jax.core.Tracer) else np.asarray(part)
            return self._rounded(array, path, 0)
        return part

    def _rounded(self, x: Array, path: Path, batch_axes: int) -> Array:
        if x.dtype.kind != "f":
            return x
        place, width = (path, x.shape[batch_axes:]), np.array(WIDEST_CELL, np.float32)
        for *known, widths in self.narrow:
            if tuple(known) == place:
                width = np.frombuffer(widths, np.float32).reshape(place[1])
        xp = x.__array_namespace__()
        if xp is np and x.size:  # the two usual cases, in a fraction of the time
            if all(map(_is_measured, x.reshape(-1, math.prod(place[1]))[:, 0].tolist())):
                cell = np.rint(x.astype(np.float64) / width) * width
                return cell.astype(np.result_type(x, width))
            if (x == np.rint(x)).all():
                return x
        with np.errstate(invalid="ignore", over="ignore"):
            level, is_level = _nearest_level(x, xp.minimum(DRIFT, width / 4))
            exact = is_level.all(axis=tuple(range(batch_axes, x.ndim)), keepdims=True)
            # Widths are powers of two, so that the host and compiled code round alike.
            cell = xp.round(x / width) * width
            return xp.where(exact, level, xp.where(xp.isfinite(cell), cell, x))


def fitted_key(key: Source | None, space: Space[Any]) -> Source:
    """Return ``key``, or by default the whole observation."""
    return key or WholeObservation(tuple(_narrow_parts(space, ())))


def key_feature(key: Source | None, lifelong: bool = False) -> Feature:
    """Read a count key. For a ``lifelong`` table, its format-1 hash is appended."""
    source = key or WholeObservation()
    if isinstance(source, WholeObservation):
        one, rows = (functools.partial(f, lifelong) for f in (source.encode, source.encode_rows))
        return Feature(source, one, encode_rows=rows)
    if lifelong:
        return Feature(source, digests, at_reset=UNKNOWN, encode_rows=digests_of_rows)
    return Feature(source, digest, at_reset=UNKNOWN, encode_rows=digest_rows)


def _narrow_parts(space: Space[Any], path: Path) -> Iterator[Narrow]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _narrow_parts(part, (*path, name))
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = np.clip(np.array([space.low, space.high], np.float64), -1e30, 1e30)
        span = np.where(high - low > 1e-30, high - low, np.inf)
        widths = np.minimum(2 ** np.floor(np.log2(span / CELLS)), WIDEST_CELL)
        if (widths < WIDEST_CELL).any():
            yield path, space.shape, widths.astype(np.float32).tobytes()


def _is_measured(number: float) -> bool:
    """Whether it is clearly not a fraction over any of the ``DENOMINATORS``."""
    margin = abs(number) * 2.0**-20 + 2 * DRIFT
    offsets = (abs(math.remainder(number, 1 / n)) for n in DENOMINATORS)
    return abs(number) < 2**20 and all(offset > margin for offset in offsets)


def _nearest_level(x: Array, drift: Array) -> tuple[Array, Array]:
    """Return the exact fraction that each entry approximates, and whether there is one."""
    xp = x.__array_namespace__()
    level, found = x, x == xp.round(x)
    for denominator in map(np.float32, (1, *DENOMINATORS)):
        scaled = x.astype(np.float32) * denominator
        whole, margin = scaled.round(), abs(scaled) * 2.0**-22 + drift * denominator
        near = (abs(scaled - whole) <= margin) & (abs(scaled) < 2.0**17)
        level, found = xp.where(near & ~found, whole * (1 / denominator), level), found | near
    return level, found


def _without_text(obs: Any) -> Any:
    """Return what format 1 counted: a Dict without its text, unless it has only text."""
    if isinstance(obs, dict):
        return {k: part for k, part in obs.items() if not isinstance(part, str | Choice)} or obs
    return obs
