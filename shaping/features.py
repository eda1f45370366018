"""Features: how plain Python on the host reaches a pure shaper, as arrays."""

import dataclasses
import enum
import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from shaping.contract import Tree
from shaping.errors import ShapingError, first_line

Source: TypeAlias = Callable[[Any], Any] | str  # a function of one observation, or an info key


@dataclasses.dataclass(frozen=True)
class Feature:
    """A value read beside one environment, and how it becomes arrays of a fixed shape.

    Attributes:
        of_transition: Whether ``source`` takes one unbatched ``Transition``, of raw observations.
            Its value is then among the ``next_features``.
        at_reset: Stands in at an episode's start, where there is no transition yet and ``info``
            may lack the key. None makes the key required.
    """

    source: Source
    encode: Callable[[Any], Tree]
    of_transition: bool = False
    at_reset: Any = None

    def read(self, subject: Any, info: Mapping[str, Any], starting: bool = False) -> Tree:
        source = self.source
        missing = isinstance(source, str) and source not in info
        if starting and self.at_reset is not None and (missing or self.of_transition):
            return self.encode(self.at_reset)
        if missing:
            when = "every step" if self.at_reset is not None else "both reset and step"
            raise ShapingError(
                f"The environment's info has no {source!r}. Supply it from {when}, "
                "or pass a function of the observation instead."
            )
        try:
            return self.encode(info[source] if isinstance(source, str) else source(subject))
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
