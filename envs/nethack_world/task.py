"""NetHack and MiniHack, from the ``nle`` package, with its traps repaired."""

import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, cast

import gymnasium as gym
import numpy as np
from nle import nethack
from pydantic import Field

from envs.nethack_world import goals, minihack_levels
from envs.nethack_world.encoding import VIEWS, View
from envs.nethack_world.memory import WithMemory
from envs.nethack_world.score import QuickScore
from envs.task import Task
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Natural, checked

OBSERVATION_KEYS = ("glyphs", "blstats", "message")  # each further key slows every step

_STATISTICS = {
    "score": nethack.NLE_BL_SCORE,
    "dungeon_level": nethack.NLE_BL_DEPTH,
    "experience_level": nethack.NLE_BL_XP,
    "gold": nethack.NLE_BL_GOLD,
}
_VARIABLES = _STATISTICS | {
    "x": nethack.NLE_BL_X,
    "y": nethack.NLE_BL_Y,
    "hit_points": nethack.NLE_BL_HP,
    "most_hit_points": nethack.NLE_BL_HPMAX,
    "experience_points": nethack.NLE_BL_EXP,
    "armour_class": nethack.NLE_BL_AC,
    "hunger": nethack.NLE_BL_HUNGER,
    "turn": nethack.NLE_BL_TIME,
}
NOTES = (
    "The game is NetHack, and these come from its status line. Hunger is 0 when satiated, 1 when "
    'fed, and higher when hungry. "cells_seen" counts this level\'s, and "message" is the latest.'
)
_UNSEEN = nethack.GLYPH_CMAP_OFF
_Seeds = Annotated[list[Natural], Field(min_length=1)]


def task(
    construct: Callable[..., gym.Env[Any, Any]], env_id: str, kwargs: Mapping[str, Any]
) -> Task:
    if env_id.startswith("NetHackChallenge"):
        raise ShapingError(f"{env_id} refuses seeds, so it cannot be evaluated. Use env=NetHack.")
    settings = {"fix_moon_phase": True, **minihack_levels.arguments(env_id), **kwargs}
    if (seeds := settings.get("seeds")) is not None:
        settings["seeds"] = checked("env.seeds", seeds, _Seeds)
    step_limit = settings.pop("max_episode_steps", None)
    success = checked("env.success", settings.pop("success", None), goals.Success | None)
    extended = settings.pop("extended_actions", bool(success))
    extended = checked("env.extended_actions", extended, bool)
    if success and not extended:
        raise ShapingError("env.success needs env.extended_actions=true.")
    view: View = checked("env.view", settings.pop("view", "screen"), View)
    more_keys = np.ravel(settings.pop("observation_keys", [])).tolist()
    keys = tuple(dict.fromkeys([*OBSERVATION_KEYS, *more_keys]))

    def make(render_mode: str | None = None) -> gym.Env[Any, Any]:
        drawn = {"render_mode": "pixel"} if render_mode == "rgb_array" else {}  # NLE's name for it
        game = construct(observation_keys=keys, disable_env_checker=True, **settings | drawn)
        minihack_levels.skip_descriptions(game.unwrapped)
        if QuickScore.fits(game.unwrapped):
            game = QuickScore(game, extended)
        elif extended:
            game.close()
            raise ShapingError("ONI's actions and tasks are for env=NetHack, with its own penalty.")
        game = RepairedNetHack(game, step_limit)
        game = game if view == "screen" else WithMemory(game)
        return goals.Sparse(game, success) if success else game

    shaper_defaults = {"caption": "caption", "key": "count_key", "phi": advancement}
    shaper_defaults |= {"state": variables, "notes": NOTES}
    if env_id.startswith("NetHackScore"):
        shaper_defaults["goal"] = goals.GOALS.get(success, goals.SCORE_GOAL)
    elif goal := minihack_levels.goal_of(env_id):
        shaper_defaults["goal"] = goal
    return Task(make, VIEWS[view], shaper_defaults, 100 if "MiniHack" in env_id else 20)


def advancement(obs: Any) -> float:
    """A potential: 1 for each level of the dungeon, and of experience, beyond the first."""
    return float(obs["blstats"][nethack.NLE_BL_DEPTH] + obs["blstats"][nethack.NLE_BL_XP] - 2)


def variables(obs: Any) -> dict[str, Any]:
    """What generated code may read."""
    status = obs["blstats"].tolist()
    named = {name: status[i] for name, i in _VARIABLES.items()}
    return named | {"cells_seen": _cells_seen(obs["glyphs"]), "message": _message(obs)}


def _message(obs: Any) -> str:
    return obs["message"].tobytes().partition(b"\0")[0].decode("latin-1")


def _cells_seen(glyphs: np.ndarray) -> int:
    return int(np.count_nonzero(glyphs != _UNSEEN))


class RepairedNetHack(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Makes NLE keep Gymnasium's promises.

    - Observations are copies, where NLE overwrites its arrays.
    - The step limit truncates, with a real last observation, where NLE reports a termination.
    - A finished game keeps the status line of its last turn, where NLE's is all zeros.
    - ``reset(seed=...)`` seeds this game and all that follow, where NLE ignores it.

    ``info`` gains the message as ``caption``, the hero's place as ``count_key`` and, on an
    episode's last step, ``statistics``.
    """

    def __init__(self, env: gym.Env[Any, Any], step_limit: int | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, step_limit=step_limit)
        gym.Wrapper.__init__(self, env)
        self._game = cast(Any, env.unwrapped)
        self._seeder = minihack_levels.Seeder(self._game)
        self._step_limit = step_limit or self._game._max_episode_steps
        self._game._max_episode_steps = sys.maxsize  # `gymnasium.make` cannot raise this limit
        self._success = getattr(self._game.StepStatus, "TASK_SUCCESSFUL", None)
        self.metadata = env.metadata | {
            "render_modes": [*env.metadata["render_modes"], "rgb_array"]
        }
        self._steps = self._kills = 0
        self._status = [0] * nethack.NLE_BLSTATS_SIZE
        self._maps: dict[tuple[int, int], np.ndarray] = {}  # each level, as last seen

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self._game, seed=seed)  # seeds `np_random`, and does nothing else
        self._seeder.seed(self.np_random)
        obs, info = self.env.reset(options=options or None)
        self._steps, self._kills, self._maps = 0, 0, {}
        return self._repair(obs, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, _, info = self.env.step(action)
        obs, info = self._repair(obs, info)
        self._steps += 1
        truncated = not terminated and self._steps >= self._step_limit
        if terminated or truncated:
            info["statistics"] = self.statistics()
            if self._success is not None:
                info["is_success"] = info["end_status"] == self._success
        return obs, reward, terminated, truncated, info

    def statistics(self) -> dict[str, float]:
        """Describe the game so far. Only kills whose message the agent saw are counted."""
        seen = sum(map(_cells_seen, self._maps.values()))
        statistics = {name: float(self._status[i]) for name, i in _STATISTICS.items()}
        return statistics | {"cells_seen": float(seen), "kills": float(self._kills)}

    def _repair(self, raw: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        obs = {key: array.copy() for key, array in raw.items()}
        status = obs["blstats"].tolist()
        running = status[nethack.NLE_BL_TIME] > 0
        if running:
            self._status = status
        else:
            obs["blstats"][:] = status = self._status
        level = status[nethack.NLE_BL_DNUM], status[nethack.NLE_BL_DLEVEL]
        if running:
            self._maps[level] = obs["glyphs"]
        info["caption"] = caption = _message(obs)
        self._kills += caption.count("You kill ") + caption.count("You destroy ")
        info["grid_cell"] = status[nethack.NLE_BL_X], status[nethack.NLE_BL_Y]
        info["count_key"] = *level, *info["grid_cell"]
        return obs, info
