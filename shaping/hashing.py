"""Keys as 64 bits, which agree between processes, and between the host and compiled code.

A key is split in two. Its 32-bit numbers are all that can vary in compiled code, and are hashed by
arithmetic. The rest, its outline, is nesting, shapes, text and wider numbers, and is hashed as
text.
"""

import enum
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping.contract import Array


def digest(value: Any) -> Array:
    """Encode a key as ``uint32[2]``. Equal values agree, whatever their numeric types."""
    parts: list[Array] = []
    salt = _salt(_outline(value, parts))
    if not parts:
        return salt
    xp = jnp if any(isinstance(part, jax.Array) for part in parts) else np
    return _mix(salt, xp.concatenate(parts))


def digest_rows(rows: np.ndarray) -> np.ndarray:
    """Return the ``digest`` of each row, many times faster."""
    if (words := _words(rows.ravel())) is None:
        return np.array([*map(digest, rows)])
    return _mix(_salt_of_numbers(rows.shape[1:]), words.reshape(len(rows), -1))


@functools.lru_cache(maxsize=32)
def _salt_of_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return _salt(_outline(np.zeros(shape, np.uint8), []))


def _salt(outline: Any) -> np.ndarray:
    return np.frombuffer(hashlib.blake2b(repr(outline).encode(), digest_size=8).digest(), "<u4")


def _mix(salt: np.ndarray, words: Array) -> Array:
    # A product carries no change downwards, so the high bits are folded in before and after it.
    hashed = salt + (words ^ (words >> 16)) @ _multipliers(words.shape[-1]).T
    return hashed ^ (hashed >> 16)


@functools.lru_cache(maxsize=32)
def _multipliers(size: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_128().digest(8 * size), "<u4").reshape(2, size) | 1


def _outline(value: Any, parts: list[Array] | None) -> Any:
    """Return ``value`` in one spelling, less the numbers that were moved to ``parts``."""
    if isinstance(value, enum.Enum):
        return _outline(value.value, parts)
    if value is None or isinstance(value, str | bytes):
        return value if type(value) in (type(None), str, bytes) else np.asarray(value).item()
    if isinstance(value, tuple | list):
        return tuple(_outline(item, parts) for item in value)
    if isinstance(value, Mapping):
        items = {repr(_outline(name, None)): item for name, item in value.items()}
        return {name: _outline(items[name], parts) for name in sorted(items)}
    if isinstance(value, set | frozenset):
        return sorted(repr(_outline(item, None)) for item in value)
    if isinstance(value, int | float) or hasattr(value, "__array__"):
        return _outline_of_array(value, parts)
    raise TypeError(f"got a {type(value).__name__}; build keys from numbers, text and arrays.")


def _outline_of_array(value: Any, parts: list[Array] | None) -> Any:
    array: Any = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
    if array.dtype.kind not in "biuf":
        return value if isinstance(value, int) else _outline(array.tolist(), parts)
    words = _words(array.ravel())
    if parts is not None and words is not None:
        parts.append(words)
        return "numbers", array.shape, ...
    if array.ndim == 0:
        number = array.item()
        return int(number) if number % 1 == 0 else number
    # Adding zero turns -0.0 into 0.0.
    return array.shape, hashlib.blake2b((array + 0).tobytes(), digest_size=16).digest()


def _words(numbers: Array) -> Array | None:
    """Return each number as ``uint32``, or None if any needs more bits."""
    narrow = numbers.dtype.itemsize <= 4 or isinstance(numbers, jax.Array)
    if numbers.dtype.kind != "f":
        fits = narrow or all(-(2**31) <= number < 2**32 for number in numbers.tolist())
        return numbers.astype(np.uint32) if fits else None
    with np.errstate(invalid="ignore", over="ignore"):
        whole, single = numbers.astype(np.int32), numbers.astype(np.float32)
    if not narrow and not ((whole == numbers) | (single == numbers)).all():
        return None
    xp = numbers.__array_namespace__()
    return xp.where(whole == numbers, whole.view(np.uint32), single.view(np.uint32))
