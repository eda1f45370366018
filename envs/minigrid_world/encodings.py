"""What a policy sees of MiniGrid. The view is symbolic, though its space says pixels."""

from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from envs.minigrid_world.families import Family
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding, default_encoding

Name = Literal["things", "symbols", "numbers"]
_SYMBOLS = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), len(STATE_TO_IDX))


def symbols(space: Any) -> Encoding:
    """The direction, and each cell's object, colour and door state: 20 inputs a cell."""
    view = spaces.MultiDiscrete(np.broadcast_to(_SYMBOLS, space["image"].shape), np.uint8)
    seen = spaces.Dict(direction=space["direction"], image=view)
    return Encoding(seen, default_encoding(seen).gather, lambda obs: {k: obs[k] for k in seen})


def numbers(space: Any) -> Encoding:
    """The view's three numbers a cell, flat, as a script that flattens the image has them."""
    size = int(np.prod(space["image"].shape))
    return Encoding(
        spaces.Box(0, max(_SYMBOLS), (size,), np.uint8),
        symbols(space).gather,
        lambda obs: obs["image"].reshape(-1, size),
    )


def things(family: Family, space: Any) -> Encoding:
    """The direction, and which of the family's few things each cell holds: 4 to 9 inputs a cell.

    The first layer takes most of the training time, so this is up to three times as quick as
    ``symbols``. Colours are added only where they decide something.
    """
    names = ("unseen", "empty", "wall", *family.things)
    table = np.zeros((len(OBJECT_TO_IDX), len(STATE_TO_IDX)), np.uint8)
    for number, name in enumerate(names):
        state, _, thing = name.rpartition(" ")
        table[OBJECT_TO_IDX[thing], STATE_TO_IDX.get(state, 0)] = number

    def convert(obs: Tree) -> Tree:
        image = obs["image"]
        lookup = image.__array_namespace__().asarray(table)
        seen = {"direction": obs["direction"], "things": lookup[image[..., 0], image[..., 2]]}
        return seen | {"colours": image[..., 1]} if family.colours else seen

    def grid(choices: int) -> spaces.MultiDiscrete:
        return spaces.MultiDiscrete(np.full(space["image"].shape[:2], choices), np.uint8)

    parts = {"direction": space["direction"], "things": grid(len(names))}
    parts |= {"colours": grid(len(COLOR_TO_IDX))} if family.colours else {}
    return Encoding(spaces.Dict(parts), symbols(space).gather, convert)
