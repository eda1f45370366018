"""What a policy sees of NetHack: the cells around the hero, the status line and the message."""

import enum
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from nle import nethack

from shaping.utils.spaces import Encoding

RADIUS = 4
MESSAGE_KINDS = 64
MESSAGE_PREFIX = 12  # enough bytes to tell a question from an answer, too few for most names


class Cell(enum.IntEnum):
    """The kinds into which NetHack's 5,976 glyphs are sorted."""

    UNSEEN = 0
    WALL = enum.auto()
    FLOOR = enum.auto()
    CORRIDOR = enum.auto()
    DOORWAY = enum.auto()
    CLOSED_DOOR = enum.auto()
    STAIRS_UP = enum.auto()
    STAIRS_DOWN = enum.auto()
    HAZARD = enum.auto()
    PET = enum.auto()
    MONSTER = enum.auto()
    GOLD = enum.auto()
    FOOD = enum.auto()
    ITEM = enum.auto()


_TERRAIN = {
    "dark part of a room": Cell.FLOOR,
    "floor of a room": Cell.FLOOR,
    "wall": Cell.WALL,
    "iron bars": Cell.WALL,
    "tree": Cell.WALL,
    "corridor": Cell.CORRIDOR,
    "lit corridor": Cell.CORRIDOR,
    "doorway": Cell.DOORWAY,
    "open door": Cell.DOORWAY,
    "closed door": Cell.CLOSED_DOOR,
    "staircase up": Cell.STAIRS_UP,
    "ladder up": Cell.STAIRS_UP,
    "staircase down": Cell.STAIRS_DOWN,
    "ladder down": Cell.STAIRS_DOWN,
    "water": Cell.HAZARD,
    "molten lava": Cell.HAZARD,
}
_OBJECTS = {nethack.COIN_CLASS: Cell.GOLD, nethack.FOOD_CLASS: Cell.FOOD}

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


def cell_of(glyph: int) -> Cell:
    if glyph in (nethack.GLYPH_CMAP_OFF, nethack.MAX_GLYPH):
        return Cell.UNSEEN
    if nethack.glyph_is_pet(glyph):
        return Cell.PET
    if nethack.glyph_is_monster(glyph) or nethack.glyph_is_invisible(glyph):
        return Cell.MONSTER
    if nethack.glyph_is_body(glyph):
        return Cell.FOOD
    if nethack.glyph_is_object(glyph):
        kind = ord(nethack.objclass(nethack.glyph_to_obj(glyph)).oc_class)
        return _OBJECTS.get(kind, Cell.ITEM)
    if nethack.glyph_is_trap(glyph):
        return Cell.HAZARD
    if nethack.glyph_is_cmap(glyph):
        explanation = nethack.symdef.from_idx(glyph - nethack.GLYPH_CMAP_OFF).explanation
        return _TERRAIN.get(explanation, Cell.FLOOR)
    return Cell.HAZARD  # warnings, rays, explosions and the inside of a monster


def encoding(raw_space: Any) -> Encoding:
    cells = np.array([cell_of(glyph) for glyph in range(nethack.MAX_GLYPH + 1)], np.uint8)
    side = 2 * RADIUS + 1
    entries, scales = np.array(list(_STATUS)), 1 / np.array(list(_STATUS.values()), np.float32)
    offsets = np.arange(-RADIUS, RADIUS + 1)
    height, width = nethack.DUNGEON_SHAPE
    # For each place of the hero, the flat indices of the cells around it; -1 is off the map.
    rows = np.arange(height)[:, None, None, None] + offsets[:, None]
    columns = np.arange(width + 1)[:, None, None] + offsets
    on_map = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    around = np.where(on_map, rows * width + columns, -1).astype(np.int16)

    def encode(batch: Sequence[Any]) -> dict[str, Any]:
        status = np.array([obs["blstats"] for obs in batch])
        places = around[status[:, nethack.NLE_BL_Y], status[:, nethack.NLE_BL_X]]
        glyphs = np.array([obs["glyphs"].take(at) for obs, at in zip(batch, places, strict=True)])
        hashes = [zlib.crc32(obs["message"][:MESSAGE_PREFIX]) for obs in batch]
        return {
            "map": cells.take(glyphs) * (places >= 0),
            "message": np.array([value % MESSAGE_KINDS for value in hashes], np.int32),
            "status": np.multiply(status[:, entries], scales, dtype=np.float32),
        }

    space = spaces.Dict(
        map=spaces.MultiDiscrete(np.full((side, side), len(Cell)), np.uint8),
        message=spaces.Discrete(MESSAGE_KINDS),
        status=spaces.Box(-np.inf, np.inf, (len(_STATUS),)),
    )
    return Encoding(space, encode)
