"""How much of its observation space a run has reached."""

import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import struct
from gymnasium import Space

from experiments.diagnosis.sampling import Sample, ruler_weights
from shaping.core.contract import static
from shaping.memory.coordinates import Ruler, coordinates
from shaping.memory.frontier import SAME
from shaping.nn.encoders import symbol_ranges
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves

FIRST, MOST = 16, 1024  # regions: that cover the first sample, and that are kept
Arrays = dict[str, np.ndarray]


def coverage_of(space: Space[Any], stored: Arrays) -> "Distinct | Regions":
    if all(map(symbol_ranges, jax.tree.leaves(leaves(space)))):
        return Distinct(stored)
    return Regions(space, stored)


class Distinct:
    """Counts distinct observations. Symbols have no distances by which to group them."""

    def __init__(self, stored: Arrays) -> None:
        self.arrays = stored or {"hashes": np.zeros(0, np.uint64)}

    @property
    def count(self) -> float:
        return len(self.arrays["hashes"])

    def add(self, sample: Sample) -> None:
        rows = [x.reshape(len(x), -1).astype(np.uint64) for x in jax.tree.leaves(sample.here)]
        symbols = np.concatenate(rows, axis=1)
        factors = np.random.default_rng(0).integers(2**64, size=symbols.shape[1], dtype=np.uint64)
        self.arrays = {"hashes": np.union1d(self.arrays["hashes"], symbols @ factors)}


class Regions:
    """Counts balls: a point that lies in none becomes the centre of a new one.

    The first sample fixes the ruler and the radius. The policy is then still random, so the runs
    of different methods have the same unit. When the balls become too many, half as many larger
    ones replace them, and each counts for more.
    """

    def __init__(self, space: Space[Any], stored: Arrays) -> None:
        self._space, self.arrays = space, stored

    @property
    def count(self) -> float:
        return len(self.arrays["centres"]) * float(self.arrays["worth"]) if self.arrays else 0

    def add(self, sample: Sample) -> None:
        if not self.arrays:
            self._begin(sample)
        own, points = self.arrays, self._points(sample.here)
        own["reach"] = np.maximum(own["reach"], abs(points - own["centres"][0]).max(axis=0))
        # What the random policy never moved has no step to be measured in, only its range so far.
        woken = own["was_still"] & (own["reach"] > 0)
        weights = np.divide(2 * own["radius"], own["reach"], own["weights"].copy(), where=woken)
        found = _farthest_first(points * weights, own["centres"] * weights)
        new = [i for i, _ in itertools.takewhile(lambda pick: pick[1] > own["radius"], found)]
        own["centres"] = centres = np.concatenate([own["centres"], points[new]])
        if len(centres) > MOST:
            own["centres"], own["radius"] = _cover(centres, weights, MOST // 2)
            own["worth"] = own["worth"] * len(centres) / len(own["centres"])

    def _begin(self, sample: Sample) -> None:
        self.arrays = {f"origin{i}": x[0] for i, x in enumerate(jax.tree.leaves(sample.here))}
        points = sample.read(self._points)
        weights = np.nan_to_num(np.array(ruler_weights(Ruler.create(self._space), points), float))
        centres, radius = _cover(points.here, weights, FIRST)
        if len(centres) < FIRST / 2:  # as when a sprite's places are all equally far apart
            radius = np.maximum(0.9 * radius, SAME)
        was_still = (weights == 0) & (np.ptp(points.here, axis=0) == 0)
        self.arrays |= {"weights": weights, "was_still": was_still, "reach": np.zeros_like(weights)}
        self.arrays |= {"centres": centres, "radius": radius, "worth": np.ones(())}

    def _points(self, obs: Tree) -> np.ndarray:
        """Measure 64-bit numbers from the first that was seen, or JAX would round them off."""
        parts, structure = jax.tree.flatten(obs)
        for i, space in enumerate(jax.tree.leaves(leaves(self._space))):
            if parts[i].itemsize == 8 and not symbol_ranges(space):
                parts[i] = parts[i].astype(float) - self.arrays[f"origin{i}"]
        return np.array(_Batch(jax.tree.unflatten(structure, parts), self._space).points())


class _Batch(struct.PyTreeNode):
    """With its space inside, one program serves all of a task's seeds and trials."""

    obs: Tree
    space: Space[Any] = static()

    @jax.jit
    def points(self) -> jax.Array:
        return coordinates(self.space, self.obs)


def _cover(points: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most ``count`` centres, and the radius at which they cover the points."""
    picks = list(itertools.islice(_farthest_first(points * weights, points[:1] * weights), count))
    radius = np.array(max(picks[-1][1], SAME))
    return points[[0, *(i for i, gap in picks if gap > radius)]], radius


def _farthest_first(points: np.ndarray, centres: np.ndarray) -> Iterator[tuple[int, float]]:
    """Yield the point farthest from all centres, and its distance. It then becomes a centre."""
    points, centres = points - centres[0], centres - centres[0]
    nearest = (np.square(centres).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
    gaps = np.linalg.norm(points - centres[nearest], axis=1)
    while True:
        yield (farthest := int(gaps.argmax())), gaps[farthest]
        gaps = np.minimum(gaps, np.linalg.norm(points - points[farthest], axis=1))
