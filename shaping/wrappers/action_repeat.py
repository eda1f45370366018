"""Potentials under a wrapper that repeats actions, whose agent discounts several steps once.

Each step gets ``gamma * phi' - phi``. When the next step turns out to belong to the same action,
it refunds that discount, so that the action as a whole gets ``gamma * phi'' - phi``.
"""

from typing import Any

import jax
import numpy as np

from shaping.core.contract import Shaper, State, Streams, Transition
from shaping.core.discounting import with_discount
from shaping.guards.invariant import Invariant
from shaping.runtime.programs import Compiled
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree


class Refund:
    """Undoes the discount that the streams of ``shaper`` applied in a step."""

    def __init__(self, shaper: Shaper) -> None:
        streams = shaper.traits().streams
        self.shaper = shaper
        self._names = tuple(name for name in streams if {*streams[name].discounts} - {1})
        nodes = jax.tree.leaves(shaper, is_leaf=lambda node: isinstance(node, Invariant))
        if any(isinstance(node, Invariant) and node.gamma != 1 for node in nodes):
            raise ShapingError(
                "A wrapper outside shaping.wrap skips frames, and invariant would discount "
                "each frame, where the agent discounts once. Apply shaping.wrap last."
            )
        both = with_discount(shaper, 1.0), shaper
        self._scores = [Compiled(each).function(_streams, self._names) for each in both]

    def __call__(self, state: State, transition: Transition, record: Tree) -> Streams:
        if not self._names:
            return {}
        due, given = (score(state, transition, record) for score in self._scores)
        return {name: np.asarray(due[name], np.float64) - np.asarray(given[name]) for name in due}


def _streams(names: tuple[str, ...], shaper: Shaper, *step: Any) -> Streams:
    streams = shaper.streams(*step)
    return {name: streams[name] for name in names}
