"""Features: how plain Python on the host reaches a pure shaper, as arrays."""

import dataclasses
import enum
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from shaping.contract import Tree
from shaping.errors import ShapingError, first_line

Source: TypeAlias = Callable[[Any], Any] | str  # a function of one observation, or an info key


@dataclasses.dataclass(frozen=True)
class Feature:
    """A value read beside one environment, and how it becomes arrays of a fixed shape."""

    source: Source
    encode: Callable[[Any], Tree]

    def read(self, obs: Any, info: Mapping[str, Any]) -> Tree:
        source = self.source
        if isinstance(source, str) and source not in info:
            raise ShapingError(
                f"The environment's info has no {source!r}. Supply it from both reset and step, "
                "or pass a function of the observation instead."
            )
        try:
            return self.encode(info[source] if isinstance(source, str) else source(obs))
        except Exception as error:
            name = getattr(source, "__qualname__", source)
            what = f"info[{name!r}]" if isinstance(source, str) else f"The function {name}"
            raise ShapingError(f"{what} gave no usable value. {first_line(error)}") from error


def number(value: Any) -> np.float32:
    """Encode one finite number."""
    if np.size(value) != 1:
        raise ValueError(f"got shape {np.shape(value)}; return a single number.")
    result = np.float32(float(np.asarray(value).item()))
    if not math.isfinite(result):
        raise ValueError(f"got {value}; return a finite number.")
    return result


def digest(value: Any) -> np.ndarray:
    """Encode a key as 64 bits, ``uint32[2]``: equal values agree, in every process."""
    hashed = hashlib.blake2b(repr(_canonical(value)).encode(), digest_size=8)
    return np.frombuffer(hashed.digest(), "<u4")


def _canonical(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _canonical(value.value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.ndim == 0 or array.dtype.kind not in "biuf":
            return _canonical(array.tolist())
        # Adding zero turns -0.0 into 0.0.
        return array.shape, hashlib.blake2b((array + 0).tobytes(), digest_size=16).digest()
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) or value.is_integer() else value
    if isinstance(value, tuple | list):
        return tuple(map(_canonical, value))
    if isinstance(value, Mapping):
        return sorted(map(repr, map(_canonical, value.items())))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(_canonical, value)))
    raise TypeError(f"got a {type(value).__name__}; build keys from numbers, text and arrays.")


Raw: TypeAlias = tuple[Any, Mapping[str, Any]]  # one environment's observation and info


class View(NamedTuple):
    """Observations ``[B, ...]`` as arrays, with the shaper's features of them."""

    obs: Tree
    features: Tree


class Reader:
    """Turns what environments returned into a ``View`` that shares no memory with them."""

    def __init__(self, encode: Callable[[Sequence[Any]], Tree], features: Tree) -> None:
        self._encode = encode
        self._layout: Any
        self._features, self._layout = jax.tree.flatten(features)

    @property
    def info_keys(self) -> set[str]:
        return {feature.source for feature in self._features if isinstance(feature.source, str)}

    def read(self, raws: Sequence[Raw]) -> View:
        values = [stack([feature.read(*raw) for raw in raws]) for feature in self._features]
        return View(self._encode([obs for obs, _ in raws]), self._layout.unflatten(values))

    def replace_rows(self, view: View, raws: Mapping[int, Raw]) -> View:
        """Return ``view`` with new rows for the environments that ``raws`` names."""
        if not raws:
            return view

        def replaced(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            result = old.copy()
            result[list(raws)] = new
            return result

        return jax.tree.map(replaced, view, self.read(list(raws.values())))


def stack(trees: Sequence[Tree]) -> Tree:
    """Stack equal pytrees along a new first axis, on the host."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)
