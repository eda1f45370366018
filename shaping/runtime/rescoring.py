"""Keeping what ``score`` reads of each step, so that replay can score it again."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from shaping.core import precision, upgrades
from shaping.core.contract import Shaper, State, Transition
from shaping.runtime.stateful_shaper import StatefulShaper
from shaping.utils.pytree import Tree


class ScoreInputs:
    """A ring of transitions and records ``[capacity, B]``.

    It holds only the arrays that ``score`` reads, so a potential stores no observation.

    Attributes:
        arrays: Those, by their place among the leaves of a transition and its record, in the order
            of ``upgrades.replay_order``.
    """

    def __init__(self, capacity: int) -> None:
        self._layout: Any = None
        self._capacity, self._reads_arrays = capacity, True
        self.arrays: dict[int, np.ndarray] = {}

    def as_tree(self) -> dict[str, Any]:
        """Return the attributes, with the layout as a step whose leaves are placeholders."""
        layout = self._layout
        return vars(self) | {"_layout": layout and layout.unflatten(range(layout.num_leaves))}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        inputs, step = cls(tree["_capacity"]), tree["_layout"]
        vars(inputs).update(tree, _layout=step and jax.tree.structure(step))
        return inputs

    def add(
        self,
        position: int,
        stateful: StatefulShaper,
        transition: Transition,
        record: Tree,
        with_actions: bool = False,
    ) -> None:
        leaves, self._layout = jax.tree.flatten((transition, record))
        self._blanks = tuple((leaf.shape[1:], leaf.dtype) for leaf in leaves)
        order = _order_of(self._layout)
        leaves = [leaves[place] for place in order]
        if not self.arrays and self._reads_arrays:
            read = _leaves_read(stateful.method, stateful.state, transition, record)
            read = sorted({*read, *(_actions_of(self._layout) if with_actions else ())})
            for i in map(order.index, read):
                self.arrays[i] = np.zeros((self._capacity, *leaves[i].shape), leaves[i].dtype)
            self._reads_arrays = bool(self.arrays)
        for i, array in self.arrays.items():
            if array.ndim == leaves[i].ndim:  # a stored potential may be a single float32
                array = self.arrays[i] = precision.widened(array)
            elif array.shape[2:] != leaves[i].shape[1:]:  # and a stored count key half as long
                array = self.arrays[i] = np.tile(array, 2)
            array[position] = leaves[i]

    def score(
        self,
        stateful: StatefulShaper,
        positions: np.ndarray,
        envs: np.ndarray,
        change: Callable[[Transition, Transition], Transition] | None = None,
    ) -> np.ndarray:
        """Return the present shaping of stored steps ``[N]``.

        ``change`` gets them, with zeros for what is not stored, and a like tree that says what is.
        """
        order = _order_of(self._layout)
        stored = {order[i]: array[positions, envs] for i, array in self.arrays.items()}
        shapes = self._layout, self._blanks, len(envs)
        if change:
            steps, record = _filled(*shapes, stored)
            is_read, _ = self._layout.unflatten([i in stored for i in range(len(self._blanks))])
            leaves = jax.tree.leaves((change(steps, is_read), record))
            stored = {i: np.asarray(leaves[i], old.dtype) for i, old in stored.items()}
        return np.asarray(stateful.compiled(_score, *shapes)(stateful.state, stored))


@functools.lru_cache(maxsize=32)
def _order_of(layout: Any) -> list[int]:
    return upgrades.replay_order(layout.unflatten(range(layout.num_leaves)))


def _total(shaper: Shaper, state: State, transition: Transition, record: Tree) -> jax.Array:
    streams = shaper.streams(state, transition, record).values()
    return sum(streams, jax.numpy.zeros(transition.valid.shape))


def _score(
    layout: Any, blanks: Any, size: int, shaper: Shaper, state: State, stored: dict[int, Any]
) -> jax.Array:
    return _total(shaper, state, *_filled(layout, blanks, size, stored))


def _filled(layout: Any, blanks: Any, size: int, stored: dict[int, Any]) -> Any:
    leaves = [
        stored[i] if i in stored else np.zeros((size, *shape), dtype)
        for i, (shape, dtype) in enumerate(blanks)
    ]
    return layout.unflatten(leaves)


def _actions_of(layout: Any) -> list[int]:
    return jax.tree.leaves(layout.unflatten(range(layout.num_leaves))[0].action)


def _leaves_read(shaper: Shaper, state: State, transition: Transition, record: Tree) -> list[int]:
    traced = jax.make_jaxpr(functools.partial(_total))  # JAX's cache goes with this new function
    program = traced(shaper, state, transition, record).jaxpr
    used = {id(variable) for equation in program.eqns for variable in equation.invars}
    of_step = program.invars[len(jax.tree.leaves((shaper, state))) :]
    return [i for i, variable in enumerate(of_step) if id(variable) in used]
