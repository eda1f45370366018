"""A sample of a run's observations, from which any two entries can be mapped."""

import math
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from experiments.diagnosis.coverage import Arrays
from experiments.diagnosis.sampling import Sample, ruler_weights
from shaping.memory.coordinates import Ruler
from shaping.nn.encoders import holds_pixels
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves

MOST = 512  # entries of an observation
KEPT = 2**18  # numbers. A larger sample is thinned.


class Entries:
    """Keeps the first ``MOST`` entries that are not pixels.

    Its arrays are ``names``, the ``values`` and ``steps`` of each row, the ``stride`` between rows,
    and each entry's ``slowness``: its spread in the agent's steps, or 0 for a clock or noise.
    """

    def __init__(self, space: Space[Any], stored: Arrays) -> None:
        self._parts, self.arrays = jax.tree.leaves_with_path(leaves(space)), stored

    def add(self, steps: np.ndarray, sample: Sample) -> None:
        if all(holds_pixels(part) or not math.prod(part.shape) for _, part in self._parts):
            return
        values = self._values(sample.here)
        own = self.arrays = self.arrays or self._begin(sample)
        values = values[:: own["stride"]]
        own["values"] = np.concatenate([own["values"], values])
        own["steps"] = np.append(own["steps"], steps[:: own["stride"]])
        if own["values"].size > KEPT:
            own |= {"values": own["values"][::2], "steps": own["steps"][::2]}
            own["stride"] = 2 * own["stride"]

    def _begin(self, sample: Sample) -> Arrays:
        here = self._values(sample.here)
        moves = sample.read(lambda obs: self._values(obs) - here[0])
        ruler = Ruler.create(spaces.Box(-np.inf, np.inf, here.shape[1:]))
        names = (
            ".".join(filter(None, [jax.tree_util.keystr(path, simple=True, separator="."), *index]))
            for path, part in self._parts
            if not holds_pixels(part)
            for index in (map(str, place) for place in np.ndindex(part.shape))
        )
        return {
            "names": np.array([next(names) or "0" for _ in range(here.shape[1])]),
            "slowness": np.nan_to_num(np.array(ruler_weights(ruler, moves)) * here.std(axis=0)),
            "values": here[:0],
            "steps": np.zeros(0, np.int64),
            "stride": np.ones((), int),
        }

    def _values(self, obs: Tree) -> np.ndarray:
        parts = zip(self._parts, jax.tree.leaves(obs), strict=True)
        kept = [x.reshape(len(x), -1)[:, :MOST] for (_, part), x in parts if not holds_pixels(part)]
        return np.concatenate(kept, axis=1, dtype=float)[:, :MOST]


def slowest_pair(entries: Arrays) -> list[int] | None:
    """Return the two entries that are most like a position. Neither is a copy of the other."""
    values, order = entries["values"], np.argsort(-entries["slowness"], kind="stable")
    moving = [int(i) for i in order if entries["slowness"][i] > 0 and np.ptp(values[:, i]) > 0]
    for other in moving[1:]:
        if abs(np.corrcoef(values[:, moving[0]], values[:, other])[0, 1]) < 0.999:
            return sorted([moving[0], other])
    return None
