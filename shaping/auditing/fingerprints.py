"""Hashable stand-ins for observations and for an environment's attributes."""

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

_PLAIN = (int, float, str, bytes, type(None))
_NO_STATE = (gym.Space, gym.Env, gym.envs.registration.EnvSpec, np.random.Generator)

MAX_POINT = 64  # numbers


def point(obs: Any) -> np.ndarray | None:
    """Return a copy of an observation as one vector, if it is a short array or a dict of some."""
    parts = list(obs.values()) if isinstance(obs, dict) else [obs]
    if not all(isinstance(part, np.ndarray) for part in parts):
        return None
    is_short = 0 < sum(part.size for part in parts) <= MAX_POINT
    return np.concatenate([part.ravel() for part in parts], dtype=float) if is_short else None


def fingerprint(value: Any, depth: int = 8) -> Hashable:
    """Equal data have equal fingerprints. What is not data, or is nested too deep, is left out."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        if value.size > 8:
            return hash(value.tobytes())
        return tuple(value.ravel().tolist()) if value.ndim else value.item()
    if not depth or isinstance(value, _NO_STATE) or callable(value):
        return None
    if isinstance(value, set | frozenset):
        return frozenset(fingerprint(item, depth - 1) for item in value)
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(fingerprint(item, depth - 1) for item in value)
    parts = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return frozenset((key, fingerprint(item, depth - 1)) for key, item in parts.items())
