"""64-bit hashes of keys, which agree between processes, and between the host and compiled code.

A key is split in two. Only its 32-bit numbers can vary in compiled code, and they are hashed by
arithmetic. The rest (nesting, shapes, text and wider numbers) is its outline, which is hashed as
text. Stored tables hold these hashes, so none may change unless ``legacy`` keeps the old one.
"""

import enum
import functools
import hashlib
import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.features import Choice
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array

LARGE = 2**29  # from here on, one word could stand for numbers of different signs or types
MAX_TEXTS = 2**18


def digest(value: Any, legacy: bool = False) -> Array:
    """Encode a key as ``uint32[2]``. Equal values agree, whatever their numeric types.

    ``legacy`` gives the bits that format 1 stored, which confuse some ``LARGE`` numbers.
    """
    if type(value) is tuple and all(type(item) is int for item in value):
        return _digest_of_place(value, legacy)
    return _Key(value, legacy).bits()


@functools.lru_cache(maxsize=2**15)
def _digest_of_place(numbers: tuple[int, ...], legacy: bool) -> Array:
    """Keys such as a position recur at once, and hashing one takes as long as a game's step."""
    return _Key(numbers, legacy).bits()


def digests(value: Any) -> Array:
    """Return a key's ``digest`` and then its legacy one, ``uint32[4]``."""
    key = _Key(value, False)
    bits = key.bits()
    return joined(bits, digest(value, True) if key.has_large else bits)


def digests_of_rows(rows: np.ndarray) -> np.ndarray:
    keys = digest_rows(rows)
    return np.concatenate([keys, keys if _are_small(rows.ravel()) else digest_rows(rows, True)], 1)


def digest_rows(rows: np.ndarray, legacy: bool = False) -> np.ndarray:
    """Return the ``digest`` of each row, many times faster."""
    numbers = rows.ravel()
    if (words := _words(numbers) if legacy or _are_small(numbers) else None) is None:
        return np.array([digest(row, legacy) for row in rows])
    return _mix(_salt_of_numbers(rows.shape[1:]), words.reshape(len(rows), -1))


def joined(*parts: Array) -> Array:
    """Concatenate, on the host unless a part is JAX's."""
    xp = jnp if any(isinstance(part, jax.Array) for part in parts) else np
    return xp.concatenate(parts, axis=-1)


class _Key:
    """A key, taken apart.

    Attributes:
        words: Its arrays of 32-bit numbers.
        kinds: For each array that may hold large numbers, what tells equal words apart.
        texts: The texts that compiled code chooses.
    """

    def __init__(self, value: Any, legacy: bool) -> None:
        self.legacy, self.has_large = legacy, False
        self.words: list[Array] = []
        self.kinds: list[Array | None] = []
        self.texts: list[_Text] = []
        self.outline = self._outline(value, True)

    def bits(self) -> Array:
        salt = self._chosen_salt() if self.texts else _salt(self.outline)
        if not self.words:
            return salt
        if self.has_large and any(kinds is not None for kinds in self.kinds):
            each = zip(self.words, self.kinds, strict=True)
            kinds = joined(*(np.zeros(len(w), np.uint32) if k is None else k for w, k in each))
            salt = salt + kinds @ _multipliers(len(kinds), b"kinds").T
        return _mix(salt, joined(*self.words))

    def _chosen_salt(self) -> jax.Array:
        """Hash the outline with each combination of texts, and pick the present one."""
        sizes = [len(text.choice.options) for text in self.texts]
        if math.prod(sizes) > MAX_TEXTS:
            raise ShapingError(
                f"A count key's texts have {math.prod(sizes):,} combinations, which are too many "
                "to compile. Name a key= with fewer, or set compiled=false."
            )
        salts = []
        for options in itertools.product(*(text.choice.options for text in self.texts)):
            for text, option in zip(self.texts, options, strict=True):
                text.shown = self._outline(option, False)
            salts.append(_salt(self.outline))
        return jnp.asarray(np.reshape(salts, (*sizes, 2)))[*(t.choice.index for t in self.texts)]

    def _outline(self, value: Any, varies: bool) -> Any:
        """Return a canonical ``value``. If it ``varies``, its numbers move to ``words``."""
        if isinstance(value, enum.Enum):
            return self._outline(value.value, varies)
        if value is None or isinstance(value, str | bytes):
            return value if type(value) in (type(None), str, bytes) else np.asarray(value).item()
        if isinstance(value, tuple | list):
            return tuple(self._outline(item, varies) for item in value)
        if isinstance(value, Mapping):
            items = {repr(self._outline(name, False)): item for name, item in value.items()}
            return {name: self._outline(items[name], varies) for name in sorted(items)}
        if isinstance(value, set | frozenset):
            return sorted(repr(self._outline(item, False)) for item in value)
        if isinstance(value, int | float) or hasattr(value, "__array__"):
            return self._outline_of_array(value, varies)
        if isinstance(value, Choice):
            self.texts.append(_Text(value))
            return self.texts[-1]
        raise TypeError(f"got a {type(value).__name__}; build keys from numbers, text and arrays.")

    def _outline_of_array(self, value: Any, varies: bool) -> Any:
        array: Any = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
        if array.dtype.kind not in "biuf":
            return value if isinstance(value, int) else self._outline(array.tolist(), varies)
        numbers = array.ravel()
        large = not (self.legacy or _are_small(numbers))
        words, kinds = _large_words(numbers) if large else (_words(numbers), None)
        self.has_large |= large
        if varies and words is not None:
            self.words.append(words)
            self.kinds.append(kinds)
            return "numbers", array.shape, ...
        if array.ndim == 0:
            number = array.item()
            return int(number) if number % 1 == 0 else number
        wide = _one_type(array) if large else array
        # Adding zero turns -0.0 into 0.0.
        outline = array.shape, hashlib.blake2b((wide + 0).tobytes(), digest_size=16).digest()
        return (*outline, "unsigned") if large and wide.dtype.kind == "u" else outline


class _Text:
    """Stands in an outline for each option of a ``Choice`` in turn."""

    def __init__(self, choice: Choice) -> None:
        self.choice, self.shown = choice, None

    def __repr__(self) -> str:
        return repr(self.shown)


@functools.lru_cache(maxsize=32)
def _salt_of_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return _salt(_Key(np.zeros(shape, np.uint8), False).outline)


def _salt(outline: Any) -> np.ndarray:
    return np.frombuffer(hashlib.blake2b(repr(outline).encode(), digest_size=8).digest(), "<u4")


def _mix(salt: Array, words: Array) -> Array:
    # A product carries no change downwards, so the high bits are folded in before and after it.
    hashed = salt + (words ^ (words >> 16)) @ _multipliers(words.shape[-1]).T
    return hashed ^ (hashed >> 16)


@functools.lru_cache(maxsize=32)
def _multipliers(size: int, purpose: bytes = b"") -> np.ndarray:
    return np.frombuffer(hashlib.shake_128(purpose).digest(8 * size), "<u4").reshape(2, size) | 1


def _are_small(numbers: Array) -> bool:
    """Whether it is certain that none is ``LARGE``, or a NaN."""
    if numbers.dtype.kind != "f" and numbers.dtype.itemsize <= 2:
        return True
    if isinstance(numbers, jax.Array):
        return False
    ends = numbers.tolist() if len(numbers) < 16 else (numbers.min().item(), numbers.max().item())
    return all(-LARGE < number < LARGE for number in ends)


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


def _large_words(numbers: Array) -> tuple[Array | None, Array | None]:
    """Return ``_words``, and each number's kind, which is 0 for a small one.

    A large one is 1 or 2 if it is a positive or a negative integer, and 3 if it is a float's bits.
    """
    xp = numbers.__array_namespace__()
    wide = numbers.dtype.itemsize > 4
    numbers = numbers.astype(np.float32) if numbers.dtype.itemsize < 4 else numbers
    negative = numbers < 0
    with np.errstate(invalid="ignore", over="ignore"):
        if numbers.dtype.kind == "f":
            integer = (numbers >= -(2.0**31)) & (numbers < 2.0**32) & (numbers == xp.floor(numbers))
            size = xp.where(integer, abs(numbers), 0).astype(np.uint32)
            single = xp.where(xp.isnan(numbers), np.float32(np.nan), numbers.astype(np.float32))
            words = xp.where(integer, xp.where(negative, -size, size), single.view(np.uint32))
            small = abs(numbers) < float(LARGE)
            fits = integer | (small & (single == numbers)) | ~xp.isfinite(numbers)
            kinds = xp.where(integer, 1 + negative, 3)
        else:
            words, kinds = numbers.astype(np.uint32), 1 + negative
            fits = xp.where(negative, words.astype(np.int32) == numbers, words == numbers)
            small = xp.where(negative, -words, words) < LARGE
    kinds = xp.where(small, 0, kinds).astype(np.uint32)
    if wide and xp is not np:  # with jax_enable_x64, where no outline can take them
        bits = numbers.view(np.uint64)
        rest = (bits >> 32).astype(np.uint32) + bits.astype(np.uint32) * np.uint32(0x9E3779B1)
        return words, xp.where(fits, kinds, (rest ^ (rest >> 16)) + 4)
    return (None, None) if wide and not fits.all() else (words, kinds)


def _one_type(array: np.ndarray) -> np.ndarray:
    """Cast integers to ``int64``, or else ``uint64``, where they fit. Make all NaNs alike."""
    with np.errstate(invalid="ignore"):
        for dtype in (np.int64, np.uint64):
            if (typed := array.astype(dtype)).tolist() == array.tolist():
                return typed
    return np.where(np.isnan(array), np.nan, array)
