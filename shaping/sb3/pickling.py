"""Keeps stable-baselines3's pickles independent of where our classes live.

New files hold a fixed identifier in place of each class. Release 0.1 pickled the classes
themselves, under modules that have since moved.
"""

import pickle
import types
from typing import Any

import jax

from shaping.core.contract import Transition
from shaping.core.words import Words
from shaping.guards.base import EpisodeStats
from shaping.judges.captions import Caption
from shaping.methods.instructions.answering import Questions
from shaping.runtime.rescoring import ScoreInputs
from shaping.utils.pytree import Tree

# The keys are stored, and must not change. They are the classes' names in release 0.1.
_NODES: dict[str, type] = {
    "Transition": Transition,
    "Caption": Caption,
    "Earlier": EpisodeStats,
    "Questions": Questions,
}
_CLASSES = _NODES | {"ScoreInputs": ScoreInputs, "Words": Words}
_IDENTIFIERS = {cls: name for name, cls in _NODES.items()}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith("shaping.") and name in _CLASSES
        return _CLASSES[name] if is_ours else super().find_class(module, name)


def to_plain(tree: Tree) -> Tree:
    """Replace each node that is of one of our classes by its identifier and its values."""

    def plain(node: Any) -> Any:
        if type(node) not in _IDENTIFIERS:
            return node
        values = tuple(node if isinstance(node, tuple) else vars(node).values())
        return types.SimpleNamespace(kind=_IDENTIFIERS[type(node)], values=to_plain(values))

    return jax.tree.map(plain, tree, is_leaf=lambda node: type(node) in _IDENTIFIERS)


def from_plain(tree: Tree) -> Tree:
    def rebuilt(node: Any) -> Any:
        is_plain = isinstance(node, types.SimpleNamespace)
        return _NODES[node.kind](*from_plain(node.values)) if is_plain else node

    return jax.tree.map(rebuilt, tree)
