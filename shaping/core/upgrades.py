"""Opening what format 1 stored: other identifiers, fewer arrays, dense layers over more."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from flax import struct, traverse_util

from shaping.core.combinators import Composite
from shaping.core.contract import Shaper
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree

LATER_MODULE = re.compile(r"(Frames|Compact)Encoder_\d+")  # those that format 1 lacks
# The keys of features that format 1 lacks. Zeros stand in for them.
REMAINDERS, ALSO_SUCCESS = "remainders", "also_success"


class Addition(struct.PyTreeNode):
    """A part of a state that format 1 lacks. With zeros in it, a method goes on as it was."""


def identifies(stored: str, shaper: Shaper) -> bool:
    """Whether a file's identifier is that of ``shaper``. Format 1 gave users' class names."""
    ids = {type(method).__name__: method.traits().stored_as for method in _methods(shaper)}
    renewed = re.sub(r"\w+", lambda word: ids.get(word[0], word[0]), stored)
    return shaper.traits().stored_as in (stored, renewed)


def _methods(shaper: Shaper) -> Iterator[Shaper]:
    """Yield the shapers in ``shaper`` that neither wrap nor add others."""
    inside = jax.tree.leaves(shaper, lambda node: isinstance(node, Shaper) and node is not shaper)
    if not isinstance(shaper, Composite):
        yield shaper
    for node in inside:
        yield from _methods(node) if isinstance(node, Shaper) else ()


def adapted(
    template: Tree, arrays: Mapping[str, np.ndarray]
) -> tuple[Tree, Mapping[str, np.ndarray]]:
    """Return ``template`` in the shape that it was stored in, and an array for each leaf."""
    blanks = {}
    for path, part in jax.tree.leaves_with_path(template, lambda x: isinstance(x, Addition)):
        for rest, leaf in jax.tree.leaves_with_path(part) if isinstance(part, Addition) else ():
            blanks[_name((*path, *rest))] = np.zeros(leaf.shape, leaf.dtype)
    for path, leaf in jax.tree.leaves_with_path(template):
        if _is_added_feature(path):
            blanks[_name(path)] = np.zeros(leaf.shape, leaf.dtype)
    # What an encoder function returned has gained a level, for its remainders.
    moved = {f"{name}/numbers": x for name, x in arrays.items() if name.endswith("/inputs")}
    # So have EAGER's two flags.
    moved |= {f"{name}/endings": x for name, x in arrays.items() if x.dtype == bool and x.size == 2}
    return as_stored(template, arrays), {**blanks, **moved, **arrays}


def replay_order(step: Tree) -> list[int]:
    """Return the places of a step's leaves, in the order in which replay numbers them."""
    paths = [path for path, _ in jax.tree.leaves_with_path(step)]
    return sorted(range(len(paths)), key=lambda place: _is_added_feature(paths[place]))


def as_stored(template: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """Where the stored networks read arrays as they are, make those of ``template`` do so.

    They lack the module that reads frames or a large array, have wider layers in its place, and
    standardise the frames.
    """
    names = (_name(path) for path, _ in jax.tree.leaves_with_path(template))
    if all(not LATER_MODULE.search(name) or name in arrays for name in names):
        return template

    def is_leaf(part: Any) -> bool:
        keys = map(str, part) if isinstance(part, dict) else ()
        return part is None or any(map(LATER_MODULE.fullmatch, keys))

    def under(name: str) -> dict[str, np.ndarray]:
        return {
            k.removeprefix(f"{name}/"): x for k, x in arrays.items() if k.startswith(f"{name}/")
        }

    def stored(path: Any, part: Any) -> Any:
        name = _name(path)
        if part is None:
            mean = arrays.get(f"{name}/mean")
            return None if mean is None else Moments.create(mean.shape)
        if isinstance(part, dict):
            is_there = under(_name(path[:-1]))  # as a critic is not, in a stored policy
            return traverse_util.unflatten_dict(under(name), sep="/") if is_there else part
        array = arrays.get(name, part)
        wider = name.endswith("/kernel") and array.shape[1:] == part.shape[1:]
        return array if wider or "/dynamics/" in name else part  # SelMo's predicts its inputs

    return jax.tree.map_with_path(stored, template, is_leaf=is_leaf)


def _is_added_feature(path: Any) -> bool:
    keys = set(_name(path).split("/"))
    return bool(keys & {"features", "next_features"} and keys & {REMAINDERS, ALSO_SUCCESS})


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
