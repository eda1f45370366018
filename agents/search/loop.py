"""One search: a method proposes policies, each plays an episode, and the best are kept."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import Space

from agents.interface import TRAINING_SEEDS
from agents.jax_ppo.base_agent import BasePPO
from agents.search.baselines import MapElites, RandomSearch, random_genes
from agents.search.descriptors import Describer
from agents.search.elites import Elites
from agents.search.genome import Genome
from agents.search.novelty import NoveltySearch
from agents.search.playing import Episodes
from agents.search.ppga import PPGA
from agents.search.ppo_climber import Movement, PPOClimber
from agents.search.records import Method, Policies
from agents.search.settings import LEARNING, SearchSettings
from shaping.core.contract import Metrics
from shaping.memory.coordinates import coordinates
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

FINALISTS, REMATCHES = 10, 10  # the best policy is chosen by further episodes of the best few


class Search:
    """It has played a generation of random policies once it is made.

    Attributes:
        spent: The ``evaluations``, ``steps`` and ``generations`` so far.

    Args:
        settings: With a method, and with functions as any descriptor and view.
        play: From genes and seeds to their episodes.
        start_ppo: Makes the agent that PPGA trains.
    """

    def __init__(
        self,
        settings: SearchSettings,
        genome: Genome,
        play: Callable[[np.ndarray, np.ndarray], Episodes],
        observations: tuple[Space[Any], Encoding],
        start_ppo: Callable[[Movement], BasePPO],
        seed: int,
    ) -> None:
        self.settings, self.genome, self.spent = settings, genome, collections.Counter[str]()
        self._play, self._seed, (space, self._encoding) = play, seed, observations
        self._axes: np.ndarray | None = None
        self._coordinates = jax.jit(lambda obs: coordinates(self._encoding.space, obs))
        functions = {"descriptor": settings.descriptor, "view": settings.view}
        self._own = {role: Describer(role, f) for role, f in functions.items() if callable(f)}
        random, size = self._random(), min(settings.population, settings.evaluations)
        first = self._played(random_genes(size, genome.scales.size, settings.spread, random))
        possible = {role: describer.over(space) for role, describer in self._own.items()}
        for role, describer in self._own.items() if size > 1 else ():
            seen = first.views if role == "view" else first.places
            describer.require_variety(seen, possible[role])
        self.elites = Elites.around(
            first, settings.cells, settings.bounds, possible.get("descriptor")
        )
        self.elites.add(first)
        self.method = self._start_method(first, start_ppo)

    @property
    def is_over(self) -> bool:
        out_of_steps = self.spent["steps"] >= (self.settings.steps or np.inf)
        return out_of_steps or self.spent["evaluations"] >= self.settings.evaluations

    def advance(self) -> None:
        """Play one more generation, or as much of it as the budget allows."""
        genes = self.method.ask(random := self._random())
        if (left := self.settings.evaluations - self.spent["evaluations"]) > 0:
            self.elites.add(generation := self._played(genes[:left]))
            if len(genes) <= left:
                self.method.tell(generation, random)

    def metrics(self) -> Metrics:
        stats = self.elites.grid.stats
        return {
            "step": self.spent["steps"],
            "evaluations": self.spent["evaluations"],
            "policies": stats.num_elites,
            "coverage": self.elites.coverage,
            "best_return": float(stats.obj_max),
            "mean_return": float(stats.obj_mean),
        }

    def best(self) -> int:
        """Return the id of the policy that does best when the leading ones play again."""
        kept = self.elites.policies
        kept = kept[np.lexsort((kept.ids, -kept.returns))[:FINALISTS]]
        seeds = np.random.default_rng(self._seed).integers(TRAINING_SEEDS, size=REMATCHES)
        again = self._play(kept.genes.repeat(REMATCHES, axis=0), np.tile(seeds, len(kept)))
        return int(kept.ids[again.returns.reshape(len(kept), -1).mean(axis=1).argmax()])

    def state(self) -> Tree:
        own = {"spent": dict(self.spent), "elites": self.elites.state()}
        return own | {"method": self.method.state(), "axes": self._axes}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.spent.clear()
        self.spent.update({name: int(count) for name, count in state["spent"].items()})
        self.elites.restore(state["elites"])
        self.method.restore(state.get("method", {}))
        self._axes = state.get("axes")

    def _start_method(self, first: Policies, start_ppo: Callable[[Movement], BasePPO]) -> Method:
        settings = self.settings
        if settings.method != "ppga":
            methods = {"random": RandomSearch, "map_elites": MapElites}
            method: Any = methods.get(str(settings.method), NoveltySearch)
            return method(settings, first, self.elites, self._seed)
        blank = np.zeros(len(self.elites.shape), np.float32)
        movement = Movement(self._own["descriptor"].function, blank)
        ppo = start_ppo(movement), movement, self.genome, settings.updates, self.spent
        climber = PPOClimber(*ppo)
        floor = first.returns.min() - 0.01 * (np.ptp(first.returns) or 1)
        return PPGA(climber, climber.untrained, float(floor), settings.population, self.elites)

    def _random(self) -> np.random.Generator:
        self.spent["generations"] += 1
        return np.random.default_rng([self._seed, self.spent["generations"]])

    def _played(self, genes: np.ndarray) -> Policies:
        ids = self.spent["evaluations"] + np.arange(len(genes))
        seeds = np.random.default_rng([self._seed, 0, ids[0]]).integers(
            TRAINING_SEEDS, size=len(ids)
        )
        returns, lengths, last = self._play(genes, seeds)
        if not np.isfinite(returns).all():
            raise ShapingError(
                f"An episode's return is {returns[~np.isfinite(returns)][0]}. "
                "Have the environment give finite rewards."
            )
        views = self._views(last) if self.settings.method in LEARNING else np.zeros((len(ids), 0))
        has_descriptor = "descriptor" in self._own
        places = self._own["descriptor"](last) if has_descriptor else self._components(views)
        self.spent.update(evaluations=len(ids), steps=int(lengths.sum()))
        return Policies(genes, ids, returns.astype(np.float64), places, views.astype(np.float32))

    def _views(self, last: list[Any]) -> np.ndarray:
        if "view" in self._own:
            return self._own["view"](last)
        size = 1 << len(last).bit_length()  # so that few sizes are compiled
        obs = self._encoding.encode([last[i % len(last)] for i in range(size)])
        return np.asarray(self._coordinates(obs))[: len(last)]

    def _components(self, views: np.ndarray) -> np.ndarray:
        """Stand in for a descriptor: the two principal components of the first generation."""
        if self._axes is None:
            span = np.where(np.ptp(views, axis=0) > 0, np.ptp(views, axis=0), np.inf)
            scaled = (views - views.mean(axis=0)) / span
            self._axes = (np.linalg.svd(scaled, full_matrices=False)[2][:2] / span).T
        return np.asarray(views @ self._axes, np.float64)
