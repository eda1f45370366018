"""What a player remembers of a game, beyond what the screen shows now."""

import re
from collections import defaultdict
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from nle import nethack

from envs.nethack_world.cells import CELLS, Cell, glyphs_of

REACH = 2  # of the square of visit counts around the hero
_HEIGHT, _WIDTH = nethack.DUNGEON_SHAPE
(_DOWN,), (_UP,) = glyphs_of("staircase down"), glyphs_of("staircase up")
_UNSEEN = nethack.GLYPH_CMAP_OFF
_MOVES = {  # the rows and columns of each key that steps or runs
    key.value: (("S" in key.name) - ("N" in key.name), ("E" in key.name) - ("W" in key.name))
    for key in (*nethack.CompassDirection, *nethack.CompassDirectionLonger)
}
_NEW_ITEM = re.compile(r"\b[a-zA-Z] - (?!.*\(in quiver)")
_HIDING = Cell.UNSEEN, Cell.PET, Cell.MONSTER  # these say nothing about the ground


class Level:
    """The memory of one level. Places are ``(row, column)``."""

    def __init__(self) -> None:
        self.visits = np.zeros((_HEIGHT + 2 * REACH, _WIDTH + 1 + 2 * REACH), np.int32)
        self.ground: dict[tuple[int, int], int] = {}
        self.stairs: tuple[int, int] | None = None


class WithMemory(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds to the observation only what follows from earlier observations and actions.

    - ``visits``: for each of the 5 x 5 cells around the hero, how many steps they have spent on it
      or in trying to enter it. A locked door thus ceases to look new.
    - ``underfoot``: the glyph that was shown on the hero's cell before they stepped on it.
    - ``stairs``: whether stairs down have been seen on this level, and their row and column less
      the hero's.
    - ``has_picked_up``: whether a message has yet announced a new item, other than gold.
    - ``last_action``: the action that led here, or the number of actions at a game's start.
    """

    _glyphs: np.ndarray  # of the previous observation

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._actions, side = spaces.flatdim(env.action_space), 2 * REACH + 1
        keys = enumerate(cast(Any, env.unwrapped).actions)
        self._moves = {action: _MOVES[key] for action, key in keys if key in _MOVES}
        added: dict[str, gym.Space[Any]] = {
            "visits": spaces.Box(0, np.iinfo(np.int32).max, (side, side), np.int32),
            "underfoot": spaces.Discrete(nethack.MAX_GLYPH + 1),
            "stairs": spaces.Box(-_WIDTH, _WIDTH, (3,), np.int64),
            "has_picked_up": spaces.Discrete(2),
            "last_action": spaces.Discrete(self._actions + 1),
        }
        assert isinstance(env.observation_space, spaces.Dict)
        self.observation_space = spaces.Dict(env.observation_space.spaces | added)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._levels: dict[tuple[int, int], Level] = defaultdict(Level)
        self._level: Level | None = None
        self._has_picked_up, self._place = 0, ()
        return self._remember(obs, info, self._actions), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._remember(obs, info, int(action)), reward, terminated, truncated, info

    def _remember(self, obs: dict[str, Any], info: dict[str, Any], action: int) -> dict[str, Any]:
        branch, number, x, y = info["count_key"]
        level, glyphs = self._levels[branch, number], obs["glyphs"]
        if level is not self._level:
            if "You descend the" in info["caption"]:
                level.ground[y, x] = _UP
        elif x < _WIDTH and CELLS.item(shown := self._glyphs.item(y, x)) not in _HIDING:
            level.ground[y, x] = shown
        if not level.stairs and (down := glyphs == _DOWN).any():
            level.stairs = divmod(int(down.argmax()), _WIDTH)
        if info["count_key"] == self._place and (move := self._moves.get(action)):
            level.visits[y + REACH + move[0], x + REACH + move[1]] += 1
        self._level, self._glyphs, self._place = level, glyphs.copy(), info["count_key"]
        level.visits[y + REACH, x + REACH] += 1
        self._has_picked_up = self._has_picked_up or int(bool(_NEW_ITEM.search(info["caption"])))
        row, column = level.stairs or (y, x)
        return obs | {
            "visits": level.visits[y : y + 2 * REACH + 1, x : x + 2 * REACH + 1].copy(),
            "underfoot": level.ground.get((y, x), _UNSEEN),
            "stairs": np.array([bool(level.stairs), row - y, column - x]),
            "has_picked_up": self._has_picked_up,
            "last_action": action,
        }
