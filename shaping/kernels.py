"""Smooth measures of nearness to a goal, as potentials: ``Potential(kernels.gaussian(...))``.

Each returns a traceable function of one observation. ``of`` picks the numbers to compare from the
observation. The result is traceable only if ``of`` is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shaping.core.features import traceable
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array

Function = Callable[[Any], Any]


def gaussian(goal: Any, sigma: Any, of: Function | None = None) -> Function:
    """``exp(-|(x - goal) / sigma|^2 / 2)``: 1 at the goal. ``sigma`` may differ between axes."""
    sigma = _positive("sigma", sigma)

    def gaussian_kernel(x: Array, goal: Array) -> Array:
        return np.e ** (-0.5 * (((x - goal) / sigma) ** 2).sum())

    return _as_potential(goal, gaussian_kernel, of)


def fuzzy(goal: Any, scale: Any, of: Function | None = None) -> Function:
    """``1.5 - e`` while the error ``e = |(x - goal) / scale|`` is below 0.5, and then 0."""
    scale = _positive("scale", scale)

    def fuzzy_kernel(x: Array, goal: Array) -> Array:
        error = _norm((x - goal) / scale)
        return (1.5 - error) * (error < 0.5)

    return _as_potential(goal, fuzzy_kernel, of)


def cosine(goal: Any, of: Function | None = None) -> Function:
    """The cosine of the angle to ``goal``, such as an embedding. It is 0 for a zero vector."""

    def cosine_kernel(x: Array, goal: Array) -> Array:
        return (x * goal).sum() / (_norm(x) * _norm(goal) + 1e-12)

    return _as_potential(goal, cosine_kernel, of)


def _as_potential(goal: Any, kernel: Callable[..., Array], of: Function | None) -> Function:
    goal = np.asarray(goal, np.float32)

    def phi(obs: Any) -> Array:
        x = of(obs) if of else obs
        x = x if hasattr(x, "shape") else np.asarray(x)
        if x.size != goal.size:
            raise ValueError(f"the goal has {goal.size} numbers, not {x.size}; pick them with of=.")
        return kernel(x.reshape(goal.shape), goal)

    phi.__qualname__ = kernel.__name__
    return traceable(phi) if of is None or getattr(of, "traceable", False) else phi


def _norm(x: Array) -> Array:
    return (x**2).sum() ** 0.5


def _positive(name: str, value: Any) -> np.ndarray:
    if not np.all(np.asarray(value) > 0):
        raise ShapingError(f"{name}={value!r} is not allowed: it should be greater than 0.")
    return np.asarray(value, np.float32)
