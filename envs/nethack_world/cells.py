"""NetHack's glyphs, sorted into a few kinds of cell."""

import enum

import numpy as np
from nle import nethack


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


def glyphs_of(terrain: str) -> list[int]:
    """Return the glyphs that NetHack describes as ``terrain``."""
    described = (nethack.symdef.from_idx(i).explanation for i in range(nethack.MAXPCHARS))
    return [nethack.GLYPH_CMAP_OFF + i for i, text in enumerate(described) if text == terrain]


def _object_named(name: str) -> int:
    return [nethack.OBJ_NAME(nethack.objclass(i)) for i in range(nethack.NUM_OBJECTS)].index(name)


CELLS = np.array([cell_of(glyph) for glyph in range(nethack.MAX_GLYPH + 1)], np.uint8)

# A finer sorting, with two more kinds. Both limit the hero's moves, unlike an item or a doorway.
BOULDER, OPEN_DOOR = len(Cell), len(Cell) + 1
FINE_CELLS = CELLS.copy()
FINE_CELLS[glyphs_of("open door")] = OPEN_DOOR
FINE_CELLS[nethack.GLYPH_OBJ_OFF + _object_named("boulder")] = BOULDER
