"""PPGA's gradients, as the changes that a few updates of PPO make."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from agents.jax_ppo.base_agent import BasePPO
from agents.search.descriptors import vector
from agents.search.genome import Genome
from shaping.core.contract import Shaper, State, Transition, static
from shaping.core.features import Feature
from shaping.core.traits import Traits
from shaping.utils.pytree import Array, Tree


class Movement(Shaper):
    """Pays for changing the descriptor, so an episode's rewards add up to where it ends."""

    name = "movement"

    descriptor: Callable[[Any], Any] = static()
    weights: Array = 0.0

    def features(self) -> Tree:
        return {"place": Feature(self.descriptor, _place)}

    def traits(self) -> Traits:
        return super().traits().replace(scales_itself=True)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        change = transition.next_features["place"] - transition.features["place"]
        return jnp.sum(change[:, : len(self.weights)] * self.weights, axis=1)


def _place(value: Any) -> Array:
    return vector(value).astype(np.float32)


class PPOClimber:
    """A ``Climber``. Each objective has a critic and an optimiser of its own, as has the walk.

    Args:
        spent: Counts the ``evaluations`` and the ``steps`` that PPO uses.
    """

    def __init__(
        self,
        agent: BasePPO,
        movement: Movement,
        genome: Genome,
        updates: int,
        spent: collections.Counter[str],
    ) -> None:
        self._agent, self._movement, self._genome = agent, movement, genome
        self._updates, self._spent = updates, spent
        blank = agent.learner.weights.replace(observations=genome.blank.observations)
        self._learners = [agent.learner.replace(weights=blank)] * (len(movement.weights) + 2)
        self.untrained = genome.genes(blank)

    def gradients(self, genes: np.ndarray) -> np.ndarray:
        alone = np.eye(len(self._learners) - 1)
        return np.stack([self._climb(i, genes, own) - genes for i, own in enumerate(alone)])

    def walk(self, genes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Each objective is measured in the spread of its returns."""
        variances = np.array([own.weights.returns.variance[0] for own in self._learners[:-1]])
        weights = coefficients / np.sqrt(np.where(variances > 0, variances, 1))
        return self._climb(-1, genes, weights / (np.linalg.norm(coefficients) + 1e-12))

    def state(self) -> Tree:
        arrays = jax.tree.leaves(self._learners)
        return {"steps": self._agent.steps, "learners": dict(enumerate(arrays))}

    def restore(self, state: Mapping[str, Any]) -> None:
        arrays = [jnp.array(state["learners"][str(i)]) for i in range(len(state["learners"]))]
        self._learners = jax.tree.unflatten(jax.tree.structure(self._learners), arrays)
        self._agent.steps = int(state["steps"])

    def _climb(self, index: int, genes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        agent, own = self._agent, self._learners[index]
        agent.learner = own.replace(weights=self._genome.weights(genes, own.weights))
        agent.reweigh(self._movement.replace(weights=np.float32(weights[1:])), weights[0])
        for _ in range(self._updates):
            before = agent.steps
            (row,) = agent.iterate(2**40)
            self._spent.update(evaluations=row["episodes"], steps=agent.steps - before)
        self._learners[index] = agent.learner
        return self._genome.genes(agent.learner.weights)
