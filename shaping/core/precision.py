"""Potentials in double precision, for programs that compute in single precision.

A potential near 1e8 that gains 1 does not change as a ``float32``. On the host, each is therefore
split into four numbers: three that add up to it, largest first, and the error in ``gamma * phi``
from rounding ``gamma``. A potential that JAX itself computes has no more digits, and stays whole.
"""

from typing import Any

import jax
import numpy as np

from shaping.core.features import number, numbers
from shaping.utils.batching import where
from shaping.utils.pytree import Array

DIGITS = 3  # the parts that add up to the potential


def split(gamma: Any, value: Any) -> Array:
    """Encode one finite potential."""
    whole = number(value)
    if isinstance(whole, jax.core.Tracer) or isinstance(gamma, jax.core.Tracer):
        return whole
    return split_rows(gamma, np.array([float(np.asarray(value).item())]))[0]


def split_rows(gamma: Any, rows: np.ndarray) -> np.ndarray:
    """Encode one finite potential in each row."""
    parts = np.zeros((len(rows), DIGITS + 1), np.float32)
    parts[:, 0] = numbers(rows)
    exact = rows.astype(np.float64).ravel()
    rest = exact - parts[:, 0]
    parts[:, 1] = rest
    parts[:, 2] = rest - parts[:, 1]
    if gamma:
        parts[:, DIGITS] = (float(gamma) - float(np.float32(gamma))) * exact
    return parts


def widened(potentials: np.ndarray) -> np.ndarray:
    """Return potentials that are each one ``float32``, as split ones."""
    parts = np.zeros((*potentials.shape, DIGITS + 1), np.float32)
    parts[..., 0] = potentials
    return parts


def difference(here: Array, there: Array, final: Array, gamma: Array) -> jax.Array:
    r""":math:`\gamma (1 - d) \Phi(s') - \Phi(s)`, of split potentials.

    It is computed as :math:`\gamma (\Phi(s') - \Phi(s)) - (1 - \gamma) \Phi(s)`, in which the
    digits that the two share cancel before anything is rounded.
    """
    change = there - here
    gain = change[..., 0] + change[..., 1] + change[..., 2]
    onward = gamma * gain - (1 - gamma) * here[..., 0] + there[..., DIGITS]
    return where(final, -here[..., 0], onward)
