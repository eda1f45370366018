"""Keeping what ``score`` reads of each step, so that replay can score it again."""

from typing import Any

import jax
import numpy as np

from shaping.contract import Shaper, State, Transition, Tree
from shaping.driver import Driver


class ScoreInputs:
    """A ring of transitions and records ``[capacity, B]``.

    It holds only the arrays that ``score`` reads, so a potential stores no observation.

    Attributes:
        arrays: Those, by their place among the leaves of a transition and its record.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._reads_arrays = capacity, True
        self.arrays: dict[int, np.ndarray] = {}

    def add(self, position: int, driver: Driver, transition: Transition, record: Tree) -> None:
        leaves, self._layout = jax.tree.flatten((transition, record))
        self._blanks = tuple((leaf.shape[1:], leaf.dtype) for leaf in leaves)
        if not self.arrays and self._reads_arrays:
            for i in _leaves_read(driver.method, driver.state, transition, record):
                self.arrays[i] = np.zeros((self._capacity, *leaves[i].shape), leaves[i].dtype)
            self._reads_arrays = bool(self.arrays)
        for i, array in self.arrays.items():
            array[position] = leaves[i]

    def score(self, driver: Driver, positions: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Return the present shaping of stored steps ``[N]``."""
        stored = {i: array[positions, envs] for i, array in self.arrays.items()}
        shapes = self._layout, self._blanks, len(envs)
        return np.asarray(_score(driver.method, driver.state, stored, *shapes))


def _total(shaper: Shaper, state: State, transition: Transition, record: Tree) -> jax.Array:
    streams = shaper.streams(state, transition, record).values()
    return sum(streams, jax.numpy.zeros(transition.valid.shape))


@jax.jit(static_argnums=(3, 4, 5))
def _score(
    shaper: Shaper, state: State, stored: dict[int, Any], layout: Any, blanks: Any, size: int
) -> jax.Array:
    leaves = [
        stored[i] if i in stored else np.zeros((size, *shape), dtype)
        for i, (shape, dtype) in enumerate(blanks)
    ]
    return _total(shaper, state, *layout.unflatten(leaves))


def _leaves_read(shaper: Shaper, state: State, transition: Transition, record: Tree) -> list[int]:
    program = jax.make_jaxpr(_total)(shaper, state, transition, record).jaxpr
    used = {id(variable) for equation in program.eqns for variable in equation.invars}
    of_step = program.invars[len(jax.tree.leaves((shaper, state))) :]
    return [i for i, variable in enumerate(of_step) if id(variable) in used]
