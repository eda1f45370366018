"""The operators that the evolutionary methods share."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

CHILDREN = 2  # of each parent
NEIGHBOURS = 15
LIMIT = 5.0  # of a gene


def mutated(genes: np.ndarray, size: Any, random: np.random.Generator) -> np.ndarray:
    """Return the children of parents ``[..., N, genes]``."""
    parents = np.repeat(genes, CHILDREN, axis=-2)
    noise = random.standard_normal(parents.shape, np.float32)
    return (parents + np.float32(size) * noise).clip(-LIMIT, LIMIT)


def novelty(points: np.ndarray, others: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """The mean distance from each point to its ``k`` nearest, among the points and ``others``."""
    known = np.r_[points, others]
    if not (k := min(k, len(known) - 1)):
        return np.zeros(len(points))
    tree = KDTree(known, balanced_tree=False, compact_nodes=False)  # quicker to build
    return np.asarray(tree.query(points, range(2, k + 2))[0].mean(axis=1))


def fronts(scores: np.ndarray) -> np.ndarray:
    """Count the rows that dominate each of ``[N, objectives]``. The Pareto front has 0."""
    ahead = scores[None] - scores[:, None]
    return np.asarray(((ahead >= 0).all(axis=-1) & (ahead > 0).any(axis=-1)).sum(axis=1))
