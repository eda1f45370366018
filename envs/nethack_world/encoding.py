"""What a policy sees of NetHack, under each value of ``env.view``."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from nle import nethack

from envs.nethack_world.cells import BOULDER, CELLS, FINE_CELLS, Cell
from envs.nethack_world.memory import REACH
from shaping.nn.encoders import EmbeddedGrid
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding

View = Literal["screen", "player", "glyphs"]

RADIUS, PLAYER_RADIUS, GLYPH_RADIUS = 4, 3, 5
MESSAGE_KINDS = 64
MESSAGE_PREFIX = 12  # enough bytes to tell a question from an answer, too few for most names
_OWN_NUMBERS = 12
_IS_OPEN = ~np.isin(FINE_CELLS, [Cell.UNSEEN, Cell.WALL, BOULDER])

# Entries of the status line, each with a typical size. The score is left out.
_STATUS = {
    nethack.NLE_BL_HP: 20,
    nethack.NLE_BL_HPMAX: 20,
    nethack.NLE_BL_AC: 10,
    nethack.NLE_BL_XP: 5,
    nethack.NLE_BL_DEPTH: 5,
    nethack.NLE_BL_HUNGER: 2,
    nethack.NLE_BL_TIME: 5_000,
    nethack.NLE_BL_X: 79,
    nethack.NLE_BL_Y: 21,
}
_ENTRIES, _SCALES = np.array(list(_STATUS)), 1 / np.array(list(_STATUS.values()), np.float32)


def screen(raw_space: Any) -> Encoding:
    """The kinds of the cells around the hero, the status line and the message."""
    crop = _cropper(RADIUS)

    def encode(batch: Sequence[Any]) -> dict[str, Any]:
        status = _stacked(batch, "blstats")
        return {
            "map": CELLS.take(crop(batch, status)),
            "message": _message_kinds(batch),
            "status": np.multiply(status[:, _ENTRIES], _SCALES, dtype=np.float32),
        }

    message, status = spaces.Discrete(MESSAGE_KINDS), _numbers(len(_STATUS))
    return Encoding(spaces.Dict(map=_grid(RADIUS, CELLS), message=message, status=status), encode)


def player(raw_space: Any) -> Encoding:
    """The kinds of the cells around the hero, and what ``WithMemory`` adds."""
    return _with_memory(raw_space, _grid(PLAYER_RADIUS, FINE_CELLS), FINE_CELLS.take)


def glyphs(raw_space: Any) -> Encoding:
    """As ``player``, with the glyphs themselves, whose embeddings the network learns."""
    shape = (2 * GLYPH_RADIUS + 1,) * 2
    return _with_memory(raw_space, EmbeddedGrid(np.full(shape, len(CELLS)), np.int16), np.asarray)


VIEWS: dict[View, Callable[[Any], Encoding]] = {
    "screen": screen,
    "player": player,
    "glyphs": glyphs,
}


def _with_memory(raw_space: Any, grid: spaces.MultiDiscrete, read: Any) -> Encoding:
    radius = len(grid.nvec) // 2
    crop, near = _cropper(radius), slice(radius - REACH, radius + REACH + 1)

    def encode(batch: Sequence[Any]) -> dict[str, Any]:
        if "visits" not in batch[0]:
            raise ShapingError(
                "This policy also reads what a player remembers. Make its environment with the "
                'run\'s own settings, as in envs.catalog.make("NetHack", view="player", '
                "extended_actions=True)."
            )
        status = _stacked(batch, "blstats")
        around = crop(batch, status)
        around[:, radius, radius] = _stacked(batch, "underfoot")  # in place of the hero
        own = np.array([*map(_own_state, batch)], np.float32)
        novelty = _novelty(_IS_OPEN.take(around[:, near, near]), _stacked(batch, "visits"))
        return {
            "map": read(around),
            "message": _message_kinds(batch),
            "last_action": np.array([obs["last_action"] for obs in batch], np.int32),
            "status": np.concatenate([own, *novelty], axis=1, dtype=np.float32),
        }

    count = _OWN_NUMBERS + 2 * raw_space["visits"].low.size
    message, action = spaces.Discrete(MESSAGE_KINDS), raw_space["last_action"]
    return Encoding(
        spaces.Dict(map=grid, message=message, last_action=action, status=_numbers(count)), encode
    )


def _own_state(obs: Any) -> tuple[float, ...]:
    """Stairs or an item underfoot are rare, and call for an action that is otherwise useless.

    Their inputs are large, so that the policy learns that exception before it drops the action.
    """
    underfoot = CELLS.item(obs["underfoot"])
    status, (known, down, right) = obs["blstats"].tolist(), obs["stairs"].tolist()
    return (
        status[nethack.NLE_BL_HP] / max(status[nethack.NLE_BL_HPMAX], 1),
        status[nethack.NLE_BL_HUNGER] / 2,
        bool(status[nethack.NLE_BL_CONDITION] & nethack.BL_MASK_LEV),
        obs["has_picked_up"],
        6 * (underfoot == Cell.STAIRS_DOWN),
        4 * (underfoot == Cell.ITEM),
        2 / (1 + obs["visits"].item(REACH, REACH)),
        known,
        2 * ((down > 0) - (down < 0)),
        2 * ((right > 0) - (right < 0)),
        math.tanh(down / 10),
        math.tanh(right / 10),
    )


def _novelty(is_open: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each open cell: whether it is new, and how it compares with the least visited one.

    The comparison still shows the way once every cell has been visited often. Both go up to 2,
    to stand out among the map's many one-hot inputs.
    """
    rarity = (is_open / (1 + visits)).reshape(len(visits), -1)
    return 2.0 * (rarity == 1), 2 * rarity / (rarity.max(axis=1, keepdims=True) + 1e-9)


def _cropper(radius: int) -> Callable[[Sequence[Any], np.ndarray], np.ndarray]:
    """Return the function that cuts out the glyphs around each hero. Off the map is unseen."""
    offsets, (height, width) = np.arange(-radius, radius + 1), nethack.DUNGEON_SHAPE
    # For each place of the hero, the flat indices of the cells around it; -1 is off the map.
    rows = np.arange(height)[:, None, None, None] + offsets[:, None]
    columns = np.arange(width + 1)[:, None, None] + offsets
    on_map = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    around = np.where(on_map, rows * width + columns, -1).astype(np.int16)

    def crop(batch: Sequence[Any], status: np.ndarray) -> np.ndarray:
        places = around[status[:, nethack.NLE_BL_Y], status[:, nethack.NLE_BL_X]]
        shown = np.array([obs["glyphs"].take(at) for obs, at in zip(batch, places, strict=True)])
        shown[places < 0] = nethack.GLYPH_CMAP_OFF
        return shown

    return crop


def _stacked(batch: Sequence[Any], key: str) -> np.ndarray:
    return np.array([obs[key] for obs in batch])


def _message_kinds(batch: Sequence[Any]) -> np.ndarray:
    hashes = (zlib.crc32(obs["message"][:MESSAGE_PREFIX]) for obs in batch)
    return np.array([value % MESSAGE_KINDS for value in hashes], np.int32)


def _grid(radius: int, kinds: np.ndarray) -> spaces.MultiDiscrete:
    return spaces.MultiDiscrete(np.full((2 * radius + 1,) * 2, kinds.max() + 1), np.uint8)


def _numbers(count: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (count,))
