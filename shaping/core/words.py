"""Instructions as arrays of words."""

import dataclasses
import functools
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from shaping.core.features import Choice, traceable
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

MISSION = "mission"  # where an observation holds its instruction
PADDING, UNKNOWN, _FIRST = 0, 1, 2
LONGEST = 10_000  # characters
NEGATIONS = {"not", "no", "never", "nor", "neither", "cannot", "dont", "without", "avoid", "except"}
NEGATIONS |= {"don", "doesn", "mustn", "shouldn"}  # as `split` leaves "don't"


@traceable
def mission(obs: Any) -> Any:
    if not isinstance(obs, dict) or MISSION not in obs:
        raise ShapingError(
            f"The observation has no {MISSION!r}. Set instruction to an info key or to a function "
            "of the observation, or give the shaper one goal for every episode."
        )
    return obs[MISSION]


def text_of(value: Any) -> str:
    """Return an instruction, or "" for None."""
    if not isinstance(value, str | None):
        raise TypeError(f"got a {type(value).__name__}; an instruction is text.")
    if len(value or "") > LONGEST:
        raise ShapingError(f"An instruction has over {LONGEST:,} characters. Shorten it.")
    return value or ""


def split(text: str) -> list[str]:
    """Letters, their marks and digits make words. ``\\w`` would break Hindi at its vowels."""
    letters = unicodedata.normalize("NFC", text.lower())
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters).split()


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Numbers the first ``length`` words of a text, whatever their case and punctuation."""

    words: tuple[str, ...]
    length: int

    @property
    def size(self) -> int:
        return _FIRST + len(self.words)

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, _FIRST)}

    def encode(self, text: Any) -> np.ndarray:
        return _encode(self, text_of(text))

    def decode(self, numbers: Sequence[int]) -> list[str]:
        return [("?", *self.words)[n - UNKNOWN] for n in numbers if n != PADDING]


@functools.lru_cache(maxsize=2**14)
def _encode(vocabulary: Vocabulary, text: str) -> np.ndarray:
    words, length = split(text), vocabulary.length
    if new := [word[:40] for word in words if word not in vocabulary.numbers]:
        warnings.warn(f"The word {new[0]!r} is unknown, and is not read.")
    words = _without_prohibitions(vocabulary, text)
    unknown = [i for i, word in enumerate(words) if word not in vocabulary.numbers]
    # A word's place matters. An unknown one keeps its own, unless that would push another out.
    dropped = set(unknown[: max(len(words) - length, 0)])
    numbers = [vocabulary.numbers.get(w, UNKNOWN) for i, w in enumerate(words) if i not in dropped]
    if len(numbers) > length:
        warnings.warn(f"Only an instruction's first {length} words are read.")
    return np.array((numbers + [PADDING] * length)[:length], np.int32)


def _without_prohibitions(vocabulary: Vocabulary, text: str) -> list[str]:
    """Blank what follows an unknown negation in its sentence, which would read as asked for."""
    unread = NEGATIONS - vocabulary.numbers.keys()
    words: list[str] = []
    for sentence in map(split, re.split(r"[.;!?]", text)):
        end = next((i for i, word in enumerate(sentence) if word in unread), len(sentence))
        if rest := sentence[end + 1 :]:
            message = f"Nor is what it forbids read: {' '.join(rest)[:80]!r}."
            warnings.warn(f"The word {sentence[end]!r} is unknown. {message}")
        words += sentence[:end] + [""] * (len(sentence) - end)
    return words


class Words(spaces.MultiDiscrete):
    """The space of an encoded instruction, on which a policy conditions what it sees."""


def with_mission(encoding: Encoding, vocabulary: Vocabulary) -> Encoding:
    """Add the observation's mission, as ``Words``, to what a policy sees."""
    seen = encoding.space
    parts: dict[str, Space[Any]] = dict(seen) if isinstance(seen, spaces.Dict) else {"seen": seen}
    parts[MISSION] = Words([vocabulary.size] * vocabulary.length, np.int32)

    def gather(observations: Sequence[Any]) -> Tree:
        words = np.array([vocabulary.encode(obs[MISSION]) for obs in observations])
        return encoding.gather(observations) | {MISSION: words}

    def convert(obs: Tree) -> Tree:
        words, rest = obs[MISSION], encoding.convert(obs)
        words = words.map(vocabulary.encode) if isinstance(words, Choice) else words
        return (rest if isinstance(seen, spaces.Dict) else {"seen": rest}) | {MISSION: words}

    return Encoding(spaces.Dict(parts), gather, convert)
