"""MiniHack's levels, some of which it draws by chances that no seed reaches, or cannot make."""

import dataclasses
import functools
from typing import Any

import gymnasium as gym
import numpy as np
from nle.env import NLE

from envs.nethack_world.cells import glyphs_of
from shaping.utils.errors import ShapingError

_DESCRIPTIONS = "screen_descriptions"
_CLOSED_DOORS = glyphs_of("closed door")

# By the start of a task's name. Success shows no message, so these name the steps towards it.
_GOALS = {
    "KeyRoom": "Pick up the key, unlock the door and open the door.",
    "Corridor-": "Open doors and find hidden passages.",
    "MultiRoom": "Open doors.",
    "LavaCross-Levitate-Potion": "Pick up the potion and start floating in the air.",
}


def goal_of(env_id: str) -> str | None:
    return next((goal for name, goal in _GOALS.items() if f"MiniHack-{name}" in env_id), None)


def arguments(env_id: str) -> dict[str, Any]:
    """Return what ``gymnasium.make`` needs beside the id.

    MiniHack gives each MiniGrid a width and a height, which the crossings refuse beside their size.
    """
    inner = gym.spec(env_id).kwargs.get("env_name", "")
    if "Crossing" not in inner:
        return {}
    make = functools.partial(_of_its_own_size, inner)
    return {"env_name": dataclasses.replace(gym.spec(inner), entry_point=make)}


def _of_its_own_size(env_id: str, **_: Any) -> gym.Env[Any, Any]:
    return gym.make(env_id).unwrapped


def skip_descriptions(game: Any) -> None:
    """Stop MiniHack from describing every cell in words, which takes a third of each step.

    A reward manager may read the descriptions. KeyRoom reads them only to find a closed door.
    """
    asked = any(_DESCRIPTIONS in key for key in getattr(game, "_minihack_obs_keys", ()))
    if asked or getattr(game, "reward_manager", True):
        return
    engine = game.nethack
    buffers = {key: array for key, array in engine._obs_buffers.items() if key != _DESCRIPTIONS}
    engine._pynethack.set_buffers(**buffers)
    engine._obs = tuple(buffers.get(key, np.zeros(0)) for key in game._observation_keys)

    def direction_of(name: str, observation: Any = None) -> int | None:
        if name != "closed door":
            raise ShapingError(f"Add {_DESCRIPTIONS} to env.observation_keys.")
        x, y = buffers["blstats"][:2]
        doors = np.isin(buffers["glyphs"][y - 1 : y + 2, x - 1 : x + 2], _CLOSED_DOORS)
        return game._index_to_dir_action(doors.argmax()) if doors.any() else None

    game.get_object_direction = direction_of


class Seeder:
    """Takes over the choice of a game's level. For plain NetHack it only sets the seeds."""

    def __init__(self, game: Any) -> None:
        self._game = game
        # MiniHack would choose from these two lists with Python's global `random`.
        self._seeds, game._level_seeds = getattr(game, "_level_seeds", None), None
        self._puzzles = game._levels if hasattr(game, "_count_boulders_on_fountains") else None
        if (
            self._puzzles
        ):  # Boxoban's `reset` takes no seed, and reads its goals before it sets them
            game.reset, game._goal_pos_set = self._reset_boxoban, None

    def seed(self, random: np.random.Generator) -> None:
        """Decide the next game, and that one only."""
        game, (core, display) = self._game, random.integers(2**63, size=2).tolist()
        if self._seeds is not None:
            core = display = int(random.choice(self._seeds))
        if self._puzzles:
            game._levels = [self._puzzles[core % len(self._puzzles)]]
        if hasattr(game, "minigrid_env"):  # its own `seed` calls one that Gymnasium lacks
            game.minigrid_env.reset(seed=core)
            NLE.seed(game, core, display, False)
        else:
            game.seed(core, display, False)

    def _reset_boxoban(self, seed: None = None, options: Any = None) -> Any:
        return type(self._game).reset(self._game, options)
