"""Texts as the unit vectors of a pretrained sentence encoder."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shaping.core.words import split, text_of
from shaping.utils.errors import ShapingError, first_line, require_extra

Embedder = str | Callable[[str], Any]  # a model's name, or a function from a text to a vector


def embed(encoder: Embedder, text: Any) -> np.ndarray:
    """Return zeros for a text without words."""
    return _embed(encoder, text_of(text))


@functools.lru_cache(maxsize=2**14)
def _embed(encoder: Embedder, text: str) -> np.ndarray:
    if not split(text):
        return np.zeros_like(_embed(encoder, "nothing"))
    vector = np.ravel((encoder if callable(encoder) else _load(encoder))(text)).astype(np.float32)
    return vector / max(np.linalg.norm(vector), np.float32(1e-12))


@functools.cache
def _load(name: str) -> Callable[[str], Any]:
    require_extra("llm", "sentence_transformers")
    from shaping.judges import local_worker, other_models

    try:
        return local_worker.load(other_models.Similarity, name).embed
    except Exception as error:  # the hub's client, transformers and torch each have their own
        raise ShapingError(
            f"Cannot load the sentence encoder {name!r} ({first_line(error)}). Name a "
            "sentence-transformers model, or the folder of one."
        ) from error
