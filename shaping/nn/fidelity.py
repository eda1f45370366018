"""Estimating a costly reward from a cheap one, by Bayesian linear regression."""

from typing import Self

import numpy as np
from flax import struct

from shaping.utils.pytree import Array

FEATURES = 256  # of the residual
_RIDGES = np.logspace(-6, 4, 21)


def design(low: Array, features: Array) -> Array:
    """Return the rows that the weights multiply: the cheap reward, 1, and the features."""
    xp = features.__array_namespace__()
    return xp.concat([low[:, None], xp.ones_like(low)[:, None], features], axis=1)


class Estimate(struct.PyTreeNode):
    r"""A belief about :math:`\text{high} = \rho \, \text{low} + c + v \cdot \text{features}`.

    Attributes:
        weights: The means of :math:`\rho`, ``c`` and ``v``.
        root: Times ``noise``, it is a square root of their covariance.
    """

    weights: Array
    root: Array
    noise: Array

    @classmethod
    def prior(cls) -> Self:
        """Before any label, the cheap reward is taken at its word."""
        identity = np.eye(FEATURES + 2, dtype=np.float32)
        return cls(identity[0].copy(), identity, np.float32(0))

    @classmethod
    def fitted(cls, rows: np.ndarray, high: np.ndarray) -> Self:
        """The labels' marginal likelihood says how much of the residual is noise."""
        if len(rows) < 3:
            return cls.prior()
        line = np.linalg.lstsq(rows[:, :2], np.c_[high, rows[:, 2:]])[0]
        rest = np.c_[high, rows[:, 2:]] - rows[:, :2] @ line
        ridge, variance = _likeliest(rest[:, 1:], rest[:, 0], len(rows) - 2)
        variance = max(variance, 1e-12 * (high**2).mean(), 1e-24)
        rho = variance / max(1, 2 * abs(line[0, 0])) ** 2  # the precision of a prior around 1
        precision = rows.T @ rows + np.diag(np.r_[rho, 1e-9, np.full(FEATURES, ridge)])
        root = np.linalg.inv(np.linalg.cholesky(precision)).T
        weights = root @ (root.T @ (rows.T @ high + rho * np.eye(FEATURES + 2)[0]))
        return cls(*map(np.float32, (weights, root, variance**0.5)))

    def __call__(self, rows: Array, caution: Array) -> Array:
        """Return the mean, less ``caution`` standard deviations."""
        deviation = self.noise * ((rows @ self.root) ** 2).sum(axis=1) ** 0.5
        return rows @ self.weights - caution * deviation

    def least_sure(self, rows: np.ndarray, count: int) -> list[int]:
        """Choose rows one by one, each as if those before it had been labelled."""
        whitened, chosen = rows @ np.asarray(self.root, np.float64), list[int]()
        variance, explained = (whitened**2).sum(axis=1), np.zeros((len(rows), 0))
        for _ in range(min(count, len(rows))):
            chosen.append(row := int(variance.argmax()))
            shared = whitened @ whitened[row] - explained @ explained[row]
            explained = np.c_[explained, shared / (1 + max(variance[row], 0)) ** 0.5]
            variance = variance - explained[:, -1] ** 2
            variance[row] = -np.inf
        return chosen


def _likeliest(features: np.ndarray, targets: np.ndarray, count: int) -> tuple[float, float]:
    """Return the best of the ridges, and the variance of the noise that goes with it."""
    sizes, axes = np.linalg.eigh(features.T @ features)
    sizes, along = sizes.clip(0), axes.T @ features.T @ targets
    explained = (along**2 / (sizes + _RIDGES[:, None])).sum(axis=1)
    variances = (targets @ targets - explained).clip(1e-300) / count
    best = np.argmin(count * np.log(variances) + np.log1p(sizes / _RIDGES[:, None]).sum(axis=1))
    return float(_RIDGES[best]), float(variances[best])
