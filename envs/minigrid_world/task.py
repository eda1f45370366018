"""MiniGrid and BabyAI as tasks."""

import contextlib
import difflib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from minigrid.core.actions import Actions
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel

from envs.minigrid_world import (
    babyai,
    cells,
    encodings,
    events,
    levels,
    potential,
    scenes,
    sight,
    variables,
    verifier,
)
from envs.minigrid_world.compiled import MiniGrid
from envs.minigrid_world.compiled_babyai import BabyAI
from envs.minigrid_world.families import Family, family_of
from envs.task import VARIABLES, Compiled, Task
from shaping.utils.errors import ShapingError, unknown
from shaping.utils.settings import Size, checked

LEVELS = 10_000
_OURS = ("encoding", "levels")

Construct = Callable[..., gym.Env[Any, Any]]
Twin = tuple[type[MiniGrid | BabyAI], levels.Reader]


def task(construct: Construct, env_id: str, kwargs: Mapping[str, Any]) -> Task:
    family, level = family_of(env_id), babyai.level_of(env_id)
    twin: Twin | None = (MiniGrid, levels.with_target(family.target)) if family else None
    if level and babyai.is_compiled(level):
        twin = BabyAI, verifier.read
    # minigrid wants a position as a tuple, which a config cannot hold.
    rest = {key: tuple(v) if isinstance(v, list) else v for key, v in kwargs.items()}
    for key in rest:
        if key not in _OURS and difflib.get_close_matches(key, _OURS, cutoff=0.8):
            raise unknown("setting", f"env.{key}", [f"env.{ours}" for ours in _OURS])
    name = rest.pop("encoding", "things" if family else "symbols")
    own = {"encoding": checked("env.encoding", name, encodings.Name)}
    if twin:
        own["levels"] = checked("env.levels", rest.pop("levels", LEVELS), Size)
    construct = functools.partial(construct, **rest)
    construct = functools.partial(babyai.repaired, construct) if level else construct
    shaper_defaults: dict[str, Any] = {"caption": "caption", "bonus_unit": 1.0}
    shaper_defaults |= {"state": VARIABLES, "notes": variables.NOTES}
    shaper_defaults |= {"goal": family.goal, "phi": potential.progress(family)} if family else {}
    task = Task(
        lambda **more: MiniGridFacts(construct(**more)),
        _encoding(own["encoding"], family),
        shaper_defaults,
        compiled=_compiled(construct, twin, own["levels"]) if twin else None,
        why_not_compiled=f"{env_id} has no compiled version with these settings",
        settings=own,
        add_variables=variables.WithVariables,
        expert=babyai.bot if level else None,
        # Toggling destroys a box, and `done` does nothing.
        noise=tuple(int(a) for a in Actions if a not in (Actions.toggle, Actions.done)),
    )
    return task.with_mission(babyai.vocabulary(level)) if level else task


def _encoding(name: str, family: Family | None) -> Any:
    if name != "things":
        return getattr(encodings, name)
    if not family:
        raise ShapingError("This task's things are not listed. Set env.encoding=symbols.")
    return functools.partial(encodings.things, family)


def _compiled(construct: Construct, twin: Twin, size: int) -> Compiled | None:
    kind, reader = twin

    def make() -> MiniGrid | BabyAI:
        with construct() as env:
            return kind.equal_to(env, levels.bank(env.unwrapped, reader, size))

    def report(seeds: Sequence[int]) -> dict[str, Any]:
        with construct() as env:
            return {"level_overlap": levels.overlap(env.unwrapped, reader, size, seeds)}

    with construct() as env:
        fits = env.get_wrapper_attr("agent_view_size") <= sight.WIDEST_VIEW
    return Compiled(make, report) if fits else None


class MiniGridFacts(variables.MiniGridWrapper):
    """Adds ``is_success``, ``caption``, ``grid_cell`` and ``count_key`` (cell and carried object).

    That key is privileged: the agent does not observe its position. The caption is an event, or in
    BabyAI what the agent carries and faces.
    """

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        with contextlib.redirect_stdout(None):  # BabyAI reports each layout that it rejects
            obs, info = self.env.reset(seed=seed, options=options)
        return obs, info | self._facts("", False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        ahead = self._world.front_pos.tolist()
        before = cells.pack(self._world.grid.get(*ahead))
        obs, reward, terminated, truncated, info = self.env.step(action)
        caption = events.caption(action, before, cells.pack(self._world.grid.get(*ahead)))
        facts = self._facts(caption, terminated and float(reward) > 0)
        return obs, reward, terminated, truncated, info | facts

    def _facts(self, caption: str, success: bool) -> dict[str, Any]:
        x, y = self._world.agent_pos
        key = int(x), int(y), cells.pack(self._world.carrying) % cells.SYMBOLS
        if isinstance(self._world, RoomGridLevel):
            caption = scenes.caption(
                key[2], cells.pack(self._world.grid.get(*self._world.front_pos))
            )
        return {"caption": caption, "count_key": key, "grid_cell": key[:2], "is_success": success}
