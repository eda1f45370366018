"""Hashable stand-ins for observations and for an environment's attributes."""

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

_PLAIN = (int, float, str, bytes, type(None))
_NO_STATE = (gym.Space, gym.Env, gym.envs.registration.EnvSpec, np.random.Generator)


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
