"""How far a point lies from those of its episode, and from those of the whole run."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from shaping.memory.coordinates import NO_UNIT
from shaping.memory.embeddings import EpisodicMemory
from shaping.nn.networks import squared
from shaping.utils.pytree import Array

SAME = 1e-3  # of a step's length. Points that are closer differ only by rounding.
FIRST_MOVES = 2000


def embed(offsets: Array, weights: Array, projection: Array | None) -> jax.Array:
    """Weigh the coordinates, and project them at random if they are many."""
    weighed = jnp.where(weights == NO_UNIT, jnp.sign(offsets), offsets * weights)
    return weighed if projection is None else jnp.matmul(weighed, projection, precision="highest")


class Trail(struct.PyTreeNode):
    """Each environment's path in this episode.

    An episode keeps the weights that it began with, so that a revisit has a distance of zero. Early
    in a run it begins anew whenever the evidence for the weights has doubled.

    Attributes:
        evidence: The steps behind each episode's weights, or -1 before its first step.
    """

    start: jax.Array
    weights: jax.Array
    evidence: jax.Array
    memory: EpisodicMemory

    @classmethod
    def create(cls, num_envs: int, size: int, capacity: int, dimension: int) -> Self:
        memory = EpisodicMemory.create(num_envs, capacity, dimension)
        start, weights = jnp.zeros((2, num_envs, size))
        return cls(start, weights, jnp.full(num_envs, -1, float), memory)

    def restart(self, mask: Array) -> Self:
        return self.replace(evidence=jnp.where(mask, -1, self.evidence))

    def begun(self, here: Array, weights: Array, evidence: Array, valid: Array) -> Self:
        """Begin at ``here``, in the environments where that is due."""
        due = valid & (evidence > 2 * self.evidence)
        return self.replace(
            start=jnp.where(due[:, None], here, self.start),
            weights=jnp.where(due[:, None], weights, self.weights),
            evidence=jnp.where(due, evidence, self.evidence),
            memory=self.memory.restart(jnp.zeros_like(self.memory.latest), due),
        )

    def add(self, there: Array, projection: Array | None, valid: Array) -> tuple[Self, jax.Array]:
        """Add the points ``[B, D]``, and return the distance of each to the nearest earlier one."""
        point = embed(there - self.start, self.weights, projection)
        memory, rough = self.memory.add(point, valid)
        nearest = memory.distances(point, rough.argmin(axis=1)[:, None])[:, 0]
        return self.replace(memory=memory), jnp.sqrt(nearest)


class Repeats(struct.PyTreeNode):
    """Counts how many of a run's first moves lead back exactly to a point of their episode."""

    moves: jax.Array
    returns: jax.Array

    @classmethod
    def create(cls) -> Self:
        return cls(jnp.zeros((), int), jnp.zeros((), int))

    @property
    def are_common(self) -> jax.Array:
        return self.returns > 0.1 * self.moves

    def observe(self, distance: Array, moved: Array) -> Self:
        moved &= self.moves < FIRST_MOVES
        returns = self.returns + (moved & (distance <= SAME)).sum()
        return self.replace(moves=self.moves + moved.sum(), returns=returns)


class Reservoir(struct.PyTreeNode):
    """A uniform sample of all the points of a run, so few lie where the agent has seldom been.

    Attributes:
        embedded: The points under ``weights``, measured from the first: ``[dimension, capacity]``.
        steps: The number of points that it was drawn from.
    """

    points: jax.Array
    weights: jax.Array
    embedded: jax.Array
    steps: jax.Array

    @classmethod
    def create(cls, size: int, capacity: int, dimension: int) -> Self:
        points, embedded = jnp.zeros((capacity, size)), jnp.zeros((dimension, capacity))
        return cls(points, jnp.zeros(size), embedded, jnp.zeros(()))

    def add(self, points: Array, valid: Array, key: jax.Array) -> Self:
        draw, choose = jax.random.uniform(key, (2, len(self.points)))
        count, steps = valid.sum(), self.steps + valid.sum()
        chosen = points[jnp.searchsorted(valid.cumsum(), choose * count, "right")]
        replaced = draw * steps < count
        return self.replace(points=jnp.where(replaced[:, None], chosen, self.points), steps=steps)

    def weighed(self, weights: Array, projection: Array | None) -> Self:
        embedded = embed(self.points - self.points[0], weights, projection).T
        return self.replace(weights=weights, embedded=embedded)

    def distance(self, points: Array, projection: Array | None) -> jax.Array:
        """Return the distance from each of ``points`` to the nearest in the sample."""
        embedded = embed(points - self.points[0], self.weights, projection)
        products = jnp.matmul(embedded, self.embedded, precision="highest")
        nearest = (squared(self.embedded.T) - 2 * products).argmin(axis=1)
        return jnp.sqrt(squared(self.embedded.T[nearest] - embedded))
