"""What the searches are compared with: random policies, and MAP-Elites."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.search.elites import Elites
from agents.search.records import Policies
from agents.search.selection import CHILDREN
from agents.search.settings import SearchSettings
from shaping.utils.pytree import Tree


def random_genes(count: int, size: int, spread: float, random: np.random.Generator) -> np.ndarray:
    return spread * random.standard_normal((count, size), np.float32)


class RandomSearch:
    def __init__(
        self, settings: SearchSettings, first: Policies, elites: Elites, seed: int
    ) -> None:
        self._settings, self._elites = settings, elites
        self._shape = CHILDREN * settings.population, first.genes.shape[1]

    def ask(self, random: np.random.Generator) -> np.ndarray:
        return random_genes(*self._shape, self._settings.spread, random)

    def tell(self, generation: Policies, random: np.random.Generator) -> None:
        """The elites are all that it keeps."""

    def state(self) -> Tree:
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        pass


class MapElites(RandomSearch):
    """Mutates random elites, partly towards each other (Vassiliades and Mouret, 2018)."""

    def ask(self, random: np.random.Generator) -> np.ndarray:
        parents, others = (self._elites.drawn(self._shape[0], random) for _ in range(2))
        towards = 0.2 * random.standard_normal((len(parents), 1), np.float32) * (others - parents)
        return parents + towards + random_genes(*self._shape, self._settings.mutation, random)
