"""PPGA (Batra et al., 2023): branching along gradients of the return and of the descriptor."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from scipy.linalg import expm

from agents.search.elites import Elites
from agents.search.records import Policies
from shaping.utils.pytree import Tree

ARCHIVE_RATE = 0.1
SPREAD = 2.0  # of the coefficients at first, where 1 goes as far as PPO went


class Climber(Protocol):
    """Follows gradients. Objective 0 is the return, and the others are the descriptor's entries."""

    def gradients(self, genes: np.ndarray) -> np.ndarray:
        """Return a direction for each objective, ``[objectives, genes]``."""

    def walk(self, genes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the genes after some steps up a weighted sum of the objectives."""

    def state(self) -> Tree: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


@dataclasses.dataclass(frozen=True)
class XNES:
    """Natural evolution strategies (Glasmachers et al., 2010), for ``mean + factor @ z``."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def start(cls, size: int) -> "XNES":
        return cls(np.zeros(size), SPREAD * np.eye(size))

    def updated(self, ranked: np.ndarray) -> "XNES":
        """``ranked`` holds the draws of ``z``, best first."""
        count, size = ranked.shape
        utility = np.maximum(np.log(count / 2 + 1) - np.log(np.arange(count) + 1), 0)
        utility = utility / utility.sum() - 1 / count
        rate = (9 + 3 * np.log(size)) / (5 * size**1.5)
        shape = expm(rate / 2 * (utility * ranked.T) @ ranked)
        return XNES(self.mean + self.factor @ (utility @ ranked), self.factor @ shape)


class PPGA:
    """Each branch is the policy plus a random sum of its gradients.

    Branches are ranked by how far they beat the threshold of their cell, which rises towards
    what they earn. The policy then walks the way that the best ones point, or restarts from an
    elite if none has passed its threshold.
    """

    def __init__(
        self, climber: Climber, start: np.ndarray, floor: float, branches: int, elites: Elites
    ) -> None:
        self._climber, self._elites, self._branches = climber, elites, branches
        self.genes, self._floor = start, floor
        self._search = XNES.start(1 + len(elites.shape))
        self._clear_thresholds()

    def ask(self, random: np.random.Generator) -> np.ndarray:
        gradients = self._climber.gradients(self.genes)
        lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
        gradients = gradients * lengths.mean() / (lengths + 1e-12)
        self._draws = random.standard_normal((self._branches, len(gradients)))
        coefficients = _uphill(self._search.mean + self._draws @ self._search.factor.T)
        return np.asarray(self.genes + coefficients @ gradients, np.float32)

    def tell(self, generation: Policies, random: np.random.Generator) -> None:
        if not np.array_equal(self._bounds, self._elites.bounds):
            self._clear_thresholds()
        measures = self._elites.measures(generation.places)
        gains = self.thresholds.add(generation.ids[:, None], generation.returns, measures)
        if gains["status"].any():
            self._search = self._search.updated(self._draws[np.argsort(-gains["value"])])
            self.genes = self._climber.walk(self.genes, _uphill(self._search.mean))
        else:
            self.genes = self._elites.drawn(1, random)[0]
            self._search = XNES.start(len(self._search.mean))

    def state(self) -> Tree:
        cells = self.thresholds.data(["threshold", "measures"])
        own = {"genes": self.genes, "floor": self._floor, "search": vars(self._search)}
        return own | {"cells": cells, "climber": self._climber.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.genes, self._floor = state["genes"], float(state["floor"])
        self._search, cells = XNES(**state["search"]), state["cells"]
        self._climber.restore(state.get("climber", {}))
        self._clear_thresholds()
        # One return lifts a cell from the floor to its threshold.
        returns = self._floor + (cells["threshold"] - self._floor) / ARCHIVE_RATE
        self.thresholds.add(np.zeros((len(returns), 1)), returns, cells["measures"])

    def _clear_thresholds(self) -> None:
        self._bounds = self._elites.bounds
        annealing = {"learning_rate": ARCHIVE_RATE, "threshold_min": self._floor}
        self.thresholds = self._elites.new_grid(1, **annealing)


def _uphill(coefficients: np.ndarray) -> np.ndarray:
    """A lower return is never wanted."""
    return np.concatenate([abs(coefficients[..., :1]), coefficients[..., 1:]], axis=-1)
