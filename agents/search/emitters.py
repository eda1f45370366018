"""SERENE's emitters (Paolo et al., 2021): small populations that each climb one reward."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from agents.search.records import Policies, Table
from agents.search.selection import CHILDREN, fronts, mutated, novelty
from shaping.utils.pytree import Tree

PARENTS, TRIAL = 6, 6  # the policies of an emitter, and the generations in which it must improve
RUNNING, ON_TRIAL = 16, 5  # the most emitters in one generation, and the most new ones of those
KEPT = 64  # of the emitters, and of the policies that wait to start one

Behaviours = Callable[[Policies], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Climbers(Table):
    """A row for each emitter.

    Attributes:
        genes, returns: Those of its policies, best first.
        history: Its mean return in each of its last ``TRIAL`` generations.
        stalled: For how many generations its best return has not risen.
    """

    genes: np.ndarray
    returns: np.ndarray
    mutation: np.ndarray
    history: np.ndarray
    age: np.ndarray
    stalled: np.ndarray

    @classmethod
    def start(cls, policies: Policies, mutation: np.ndarray) -> "Climbers":
        genes, returns = (x[:, None].repeat(PARENTS, 1) for x in (policies.genes, policies.returns))
        history, zeros = returns[:, :1].repeat(TRIAL, 1), np.zeros((2, len(genes)), int)
        return cls(genes, returns, mutation, history, *zeros)

    @property
    def improvement(self) -> np.ndarray:
        earlier, later = np.split(self.history, 2, axis=1)
        return np.asarray(later.mean(axis=1) - earlier.mean(axis=1))


class Emitters:
    """Every rewarded policy may start an emitter, the most novel first.

    Attributes:
        origins: The policy that started each of ``climbers``, or that waits to start it.
        floor: The return above which a policy counts as rewarded.
    """

    def __init__(self, first: Policies) -> None:
        self.floor = np.minimum(first.returns.max(), 0)
        self.origins, self.climbers = first[:0], Climbers.start(first[:0], np.zeros(0))
        self._chosen = np.zeros(0, int)

    def ask(self, behaviours: Behaviours, random: np.random.Generator) -> np.ndarray:
        """Run a few emitters on trial, and those that lead in improvement and in novelty."""
        own, novel = self.climbers, self._novelty(behaviours)
        order = np.lexsort((-novel, -own.age))
        tried = order[own.age[order] < TRIAL][:ON_TRIAL]
        proven = random.permutation(np.flatnonzero(own.age >= TRIAL))
        ranks = fronts(np.c_[own.improvement, novel][proven])
        self._chosen = np.r_[tried, proven[np.argsort(ranks, kind="stable")]][:RUNNING]
        chosen = own[self._chosen]
        sizes = chosen.mutation / (1 + chosen.stalled)  # the top of a reward needs finer steps
        children = mutated(chosen.genes, sizes[:, None, None], random)
        return children.reshape(-1, own.genes.shape[-1])

    def tell(self, children: Policies) -> None:
        own, rows, size = self.climbers, self._chosen, self.climbers.genes.shape[-1]
        litter = len(rows), CHILDREN * PARENTS
        genes = np.concatenate([own.genes[rows], children.genes.reshape(*litter, size)], axis=1)
        returns = np.concatenate([own.returns[rows], children.returns.reshape(litter)], axis=1)
        best = np.arange(len(rows))[:, None], np.argsort(-returns, kind="stable")[:, :PARENTS]
        own.stalled[rows] = (own.stalled[rows] + 1) * (returns[best][:, 0] <= own.returns[rows, 0])
        own.genes[rows], own.returns[rows] = genes[best], returns[best]
        own.history[rows] = np.c_[own.history[rows, 1:], returns[best].mean(axis=1)]
        own.age[rows] += 1
        failed = (own.age == TRIAL) & (own.improvement <= 0)
        self._keep(~failed & (own.stalled < 120 + 20 * size / PARENTS))

    def offer(self, children: Policies, explorers: np.ndarray, behaviours: Behaviours) -> None:
        """A mutation is a third as long as the way to the nearest other of the ``explorers``."""
        if not len(rewarded := children[children.returns > self.floor]):
            return
        distances = cdist(rewarded.genes, explorers)
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1).clip(max=distances.max())
        self.climbers += Climbers.start(rewarded, nearest / 3 / explorers.shape[1] ** 0.5)
        self.origins += rewarded
        order = np.argsort(-self._novelty(behaviours), kind="stable")
        started = self.climbers.age[order] > 0
        self._keep(np.r_[order[started][:KEPT], order[~started][:KEPT]])

    def state(self) -> Tree:
        return {"floor": self.floor, "origins": vars(self.origins), "climbers": vars(self.climbers)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.floor, self.origins = state["floor"], Policies(**state["origins"])
        self.climbers = Climbers(**state["climbers"])

    def _novelty(self, behaviours: Behaviours) -> np.ndarray:
        points = behaviours(self.origins)
        return novelty(points, points[:0]) if len(points) else np.zeros(0)

    def _keep(self, rows: np.ndarray) -> None:
        self.origins, self.climbers = self.origins[rows], self.climbers[rows]
