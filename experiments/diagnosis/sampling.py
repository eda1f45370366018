"""The few steps of a run that its diagnosis reads."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import numpy as np

from agents.interface import Trace
from shaping.memory.coordinates import Ruler
from shaping.utils.pytree import Tree

ROLLOUTS, STEPS = 100, 512  # of a run, and of each of those rollouts
_GOLDEN = (math.sqrt(5) - 1) / 2


def is_sampled(rollout: int, rollouts: float) -> bool:
    """Pick the first rollout, and others at gaps that keep time with no episode's length."""
    return rollout * _GOLDEN % 1 < ROLLOUTS / rollouts


def places(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and the environment of each step that is sampled."""
    length, width = jax.tree.leaves(trace.obs)[0].shape[:2]
    count = min(STEPS, length * width)
    env, t = np.divmod(np.arange(count) * (length * width) // count, length)
    return t, env


class Sample(NamedTuple):
    """Some observations ``[N, ...]``, each with the next and with the earliest of its episode.

    Attributes:
        continues: Whether ``there`` belongs to the same episode.
    """

    start: Tree
    here: Tree
    there: Tree
    continues: np.ndarray

    @classmethod
    def of(cls, trace: Trace) -> Self:
        (t, env), done, length = places(trace), trace.done, len(trace.done)
        starts = np.maximum.accumulate(np.roll(done, 1, axis=0) * np.arange(length)[:, None])
        times = starts[t, env], t, np.minimum(t + 1, length - 1)
        start, here, there = (jax.tree.map(lambda x, t=t: x[t, env], trace.obs) for t in times)
        return cls(start, here, there, ~done[t, env] & (t + 1 < length))

    def read(self, function: Callable[[Tree], Tree]) -> "Sample":
        return Sample(function(self.start), function(self.here), function(self.there), self[-1])


@jax.jit
def ruler_weights(ruler: Ruler, points: Sample) -> jax.Array:
    return ruler.observe(*points).weights().clip(min=0)  # 0 for what has no unit yet
