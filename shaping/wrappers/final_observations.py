"""Last observations, from vector environments that restart within the step and do not copy them.

An environment that overwrites its arrays, as NetHack does, then shows the next episode's first
observation in their place. In this process we repair that. In a worker we can only notice it.
"""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from shaping.contract import Tree

SUSPICIOUS_ENDINGS = 3


def _step_and_copy(step: Callable[[Any], Any], action: Any) -> Any:
    obs, reward, terminated, truncated, info = step(action)
    if terminated or truncated:
        obs, info = copy.deepcopy(obs), dict(info)
    return obs, reward, terminated, truncated, info


class FinalObservations:
    """Looks after those of the vector environment ``unwrapped``."""

    def __init__(self, unwrapped: Any) -> None:
        envs = getattr(unwrapped, "envs", None)
        self._watching, self._endings = not isinstance(envs, list), 0
        for env in envs if isinstance(envs, list) else ():
            # A wrapper would take the environment's place, and swallow `set_attr`.
            env.step = functools.partial(_step_and_copy, env.step)

    def watch(self, done: np.ndarray, before: Tree, final: Tree, first: Tree) -> None:
        """See a step's observations, until one ending has shown that they are sound."""
        for i in np.flatnonzero(done).tolist() if self._watching else ():
            if not _equal(final, first, i):
                self._watching = False
            elif not _equal(before, first, i):  # or else observations may never change
                self._endings += 1
        if self._watching and self._endings >= SUSPICIOUS_ENDINGS:
            self._watching = False
            warnings.warn(
                "Each episode's last observation equals the next one's first, so rewards at the "
                "ends are likely wrong. If the environment overwrites its arrays, copy them inside "
                "the workers: gymnasium.wrappers.TransformObservation(env, copy.deepcopy, None).",
                stacklevel=3,
            )


def _equal(one: Tree, other: Tree, i: int) -> bool:
    return jax.tree.all(jax.tree.map(lambda x, y: np.array_equal(x[i], y[i]), one, other))
