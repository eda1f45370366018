"""What an environment's ``info`` says of how an episode ended."""

from typing import Any

import numpy as np

from shaping.core.features import Feature, number
from shaping.utils.pytree import Array

SUCCESS = "is_success"
UNKNOWN = -1.0  # an outcome that `info` does not state


def outcome_if_any(key: str) -> Feature:
    """Read a key that the user did not name, and that may thus be missing or hold anything."""
    return Feature(key, _number_if_any, at_reset=UNKNOWN, encode_rows=_rows, optional=True)


def _number_if_any(value: Any) -> Array:
    try:
        return number(value)
    except (TypeError, ValueError):
        return np.float32(UNKNOWN)


def _rows(values: np.ndarray) -> np.ndarray:
    if values.ndim > 1:
        return np.array([*map(_number_if_any, values)])
    return np.where(np.isfinite(values), values, UNKNOWN).astype(np.float32)
