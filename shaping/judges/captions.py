"""Captions encoded as arrays, and decoded again."""

import functools
import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from shaping.memory.hashing import digest
from shaping.utils.errors import ShapingError

CAPTION_BYTES = 256
KEPT_CHARACTERS = 2**27  # in all, of the most recent long captions

_CUT = b"\xff"  # no UTF-8 text holds this byte
_HASH_DIGITS = 16
_TIME = r"(?:turn|step|timestep|time|tick|frame|t)\s*[:=#]?\s*\d+(?:[.:/]\d+| of \d+)*s?"
_TIMESTAMP = re.compile(
    rf"(?:^|[.!?,;|(\[]|\b(?:at|on) )\s*{_TIME}(?=\s*(?:$|[.,;:!|)\]-]))"
    r"|\bt=\d+(?:\.\d+)?|\b\d+(?::\d\d)+\b|^\[\d+(?:\.\d+)?s?\]",
    re.IGNORECASE,
)


class Caption(NamedTuple):
    """A caption in compiled code. A batch of them has leading axes on each field.

    Attributes:
        key: ``uint32[2]``, the hash of the text.
        text: ``uint8[CAPTION_BYTES]``, its UTF-8 bytes, padded with zeros. A longer text is
            stored as its start and a hash, by which the host finds the whole.
        timeless: ``uint32[2]``, optionally the hash of the text without its timestamp.
    """

    key: Any
    text: Any
    timeless: Any = None

    @property
    def present(self) -> Any:
        return self.text[..., 0] != 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Take the long texts along, from an environment's worker to the judge's process."""
        text = self.text
        cut = text[text[..., -1] == _CUT[0]] if isinstance(text, np.ndarray) else ()
        return _unpickle, (tuple(self), list(map(decode, cut)))


class _LongTexts:
    """The texts that do not fit an array, by their shortened bytes."""

    def __init__(self) -> None:
        self._texts: OrderedDict[bytes, str] = OrderedDict()
        self._characters = 0

    def keep(self, text: str) -> bytes:
        data = text.encode()
        mark = hashlib.blake2b(data, digest_size=_HASH_DIGITS // 2).hexdigest().encode() + _CUT
        short = data[: CAPTION_BYTES - len(mark)] + mark
        self._characters += len(text) - len(self._texts.pop(short, ""))
        self._texts[short] = text
        while self._characters > KEPT_CHARACTERS:
            self._characters -= len(self._texts.popitem(last=False)[1])
        return short

    def find(self, short: bytes) -> str:
        if short not in self._texts:
            raise ShapingError(
                f"The captions of one rollout take over {KEPT_CHARACTERS:,} characters. Shorten "
                "them, or the rollout."
            )
        return self._texts[short]


_long_texts = _LongTexts()


def tidy(text: str) -> str:
    """Normalise a text, so that it survives a spreadsheet unchanged."""
    text = text.replace("\0", "").replace("\N{NO-BREAK SPACE}", " ")
    return re.sub(r"\r\n?", "\n", text).strip().encode(errors="replace").decode()


def clean(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise TypeError(f"got a {type(value).__name__}; a caption is text, or None for no caption.")
    return tidy(value)


def encode(value: Any) -> Caption:
    if isinstance(value, str) and len(value) <= CAPTION_BYTES and value.isascii():
        return _encode_short(value)
    text = clean(value)
    if len(text.encode()) <= CAPTION_BYTES:
        return _encode_short(text)
    return Caption(digest(text), np.frombuffer(_long_texts.keep(text), np.uint8))


def encode_with_timeless_key(value: Any) -> Caption:
    """Add a key that is the same for "Turn 7: you eat." and "Turn 13: you eat."."""
    key, text, _ = encode(value)
    return Caption(key, text, _timeless_key(value or ""))


def encode_all(texts: Iterable[str]) -> Caption:
    keys, rows, _ = zip(*map(encode, texts), strict=True)
    return Caption(np.array(keys), np.array(rows))


def key_without_numbers(value: Any) -> np.ndarray:
    """Return a key that is the same for "7 gold" and "13 gold"."""
    return _key(re.sub(r"\d+", "0", clean(value)))


def decode(text: np.ndarray) -> str:
    data = text.tobytes()
    return _long_texts.find(data) if data.endswith(_CUT) else data.rstrip(b"\0").decode()


_key = functools.lru_cache(maxsize=4096)(digest)


@functools.lru_cache(maxsize=4096)
def _timeless_key(value: str) -> np.ndarray:
    return _key(_TIMESTAMP.sub(lambda clock: re.sub(r"\d+", "0", clock[0]), clean(value)))


@functools.lru_cache(maxsize=4096)
def _encode_short(value: str) -> Caption:
    text = clean(value)
    return Caption(digest(text), np.frombuffer(text.encode().ljust(CAPTION_BYTES, b"\0"), np.uint8))


def _unpickle(fields: tuple[Any, ...], long_texts: list[str]) -> Caption:
    for text in long_texts:
        _long_texts.keep(text)
    return Caption(*fields)
