"""Importing ``shaping.sb3`` in programs that use stable-baselines3, and in no others.

That import is what makes a model save its shaper and check its discount.
"""

import importlib
import inspect
import sys
from typing import Any

_WORKERS = "stable_baselines3.common.vec_env.subproc_vec_env"


def introduce(value: float = 0.0) -> float:
    """Import it if it is of use here. Return ``value``, which so passes through a pickle."""
    if "stable_baselines3" in sys.modules and "shaping.sb3" not in sys.modules:
        importlib.import_module("shaping.sb3")
    return value


class _Introducing(float):
    def __reduce__(self) -> Any:
        return introduce, (float(self),)


def first_reward() -> float:
    """Return 0. From a ``SubprocVecEnv``'s worker, it does ``introduce`` where it is received.

    The model's own process may never have called ``wrap``.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != _WORKERS:
        frame = frame.f_back
    return _Introducing() if frame else 0.0
