"""Novelty Search (Lehman and Stanley, 2011), and with two switches TAXONS, SERENE and STAX."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.search.autoencoder import Autoencoder
from agents.search.elites import Elites
from agents.search.emitters import Emitters
from agents.search.records import Policies
from agents.search.selection import CHILDREN, mutated, novelty
from agents.search.settings import LEARNING, SearchSettings
from shaping.utils.pytree import Tree

ADDITIONS = 5  # to the archive of novelty, in each generation
CAPACITY = 5000  # of that archive, from which random members then make room


class NoveltySearch:
    """Of the parents and their children, the most novel survive.

    An autoencoder replaces the descriptor by its codes, and half of the generations are then
    selected for its surprise. Emitters refine the policies that have found a reward.
    """

    def __init__(
        self, settings: SearchSettings, first: Policies, elites: Elites, seed: int
    ) -> None:
        self._mutation, self._elites = settings.mutation, elites
        self.population, self.archive = first, _without_genes(first[:0])
        self.encoder = Autoencoder(first.views, seed) if settings.method in LEARNING else None
        self.emitters = Emitters(first) if settings.method in ("serene", "stax") else None

    def ask(self, random: np.random.Generator) -> np.ndarray:
        children = mutated(self.population.genes, self._mutation, random)
        if not self.emitters:
            return children
        return np.r_[children, self.emitters.ask(self._behaviours, random)]

    def tell(self, generation: Policies, random: np.random.Generator) -> None:
        size = len(self.population)
        children, refined = generation[: CHILDREN * size], generation[CHILDREN * size :]
        family = self.population + children
        if self.encoder:
            self.encoder.learn_if_due(np.r_[family.views, self.archive.views], len(generation))
        if self.encoder and random.random() < 0.5:
            scores = self.encoder.surprise(family.views)
        else:
            scores = novelty(self._behaviours(family), self._behaviours(self.archive))
        self.population = family[np.argsort(-scores, kind="stable")[:size]]
        added = _without_genes(children[random.permutation(len(children))[:ADDITIONS]])
        if len(self.archive) >= CAPACITY:
            self.archive = self.archive[random.permutation(CAPACITY)[ADDITIONS:]]
        self.archive += added
        if self.emitters:
            self.emitters.tell(refined)
            self.emitters.offer(children, family.genes, self._behaviours)

    def state(self) -> Tree:
        state = {"population": vars(self.population), "archive": vars(self.archive)}
        return state | {name: part.state() for name, part in self._parts().items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.population, self.archive = (Policies(**state[k]) for k in ("population", "archive"))
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, Autoencoder | Emitters]:
        parts = {"encoder": self.encoder, "emitters": self.emitters}
        return {name: part for name, part in parts.items() if part}

    def _behaviours(self, policies: Policies) -> np.ndarray:
        if self.encoder:
            return self.encoder.codes(policies.views)
        return policies.places / self._elites.widths


def _without_genes(policies: Policies) -> Policies:
    return policies.replace(genes=policies.genes[:, :0])
