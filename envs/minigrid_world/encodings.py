"""What a policy sees of MiniGrid. The view is symbolic, though its space says pixels."""

import functools
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

from envs.minigrid_world import cells
from envs.minigrid_world.families import Family
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding, default_encoding

Name = Literal["things", "symbols", "numbers", "pixels"]
TILE = 8  # pixels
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


def pixels(space: Any) -> Encoding:
    """The view as the picture that minigrid's ``RGBImgPartialObsWrapper`` draws."""
    side = space["image"].shape[0]
    has_agent = np.zeros((side, side), int)
    has_agent[-1, side // 2] = 1

    def convert(obs: Tree) -> Tree:
        view = obs["image"].swapaxes(1, 2)  # minigrid lists its columns first
        table = view.__array_namespace__().asarray(_tiles())
        tiles = table[has_agent, view[..., 0], view[..., 1], view[..., 2]]
        return tiles.swapaxes(2, 3).reshape(-1, side * TILE, side * TILE, 3)

    image = spaces.Box(0, 255, (side * TILE, side * TILE, 3), np.uint8)
    return Encoding(image, symbols(space).gather, convert)


@functools.cache
def _tiles() -> np.ndarray:
    """Return the picture of every cell, without and with the agent on it."""
    tiles = np.zeros((2, *_SYMBOLS, TILE, TILE, 3), np.uint8)
    for has_agent, kind, colour, state in np.ndindex(2, cells.LAVA + 1, *_SYMBOLS[1:]):
        thing, facing = WorldObj.decode(kind, colour, state), 3 if has_agent else None
        tile = Grid.render_tile(thing, facing, highlight=kind != cells.UNSEEN, tile_size=TILE)
        tiles[has_agent, kind, colour, state] = tile
    return tiles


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
