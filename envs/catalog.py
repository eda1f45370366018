"""Tasks by name."""

import functools
import importlib
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import gymnasium as gym
from pydantic import Field

from envs.adapters import factory, gymnax_env
from envs.classic_tasks import control, gallery, games, goal_maze, hazards, navigation, small_tasks
from envs.task import Compiled, Task
from shaping.core.jax_env import JaxEnv
from shaping.core.words import Vocabulary, split
from shaping.runtime.checked_env import checked
from shaping.runtime.on_host import OnHost
from shaping.utils.errors import ShapingError, choose, first_line, require_extra
from shaping.utils.settings import Size, build, settings_of
from shaping.utils.settings import checked as checked_value

ALIASES = {"NetHack": "NetHackScore-v0"}


def make(name: str, with_variables: bool = False, **kwargs: Any) -> gym.Env[Any, Any]:
    """Return a task as a repaired Gymnasium environment, for use in your own scripts.

    Where the task has them, ``info`` holds its ``caption``, ``count_key`` and ``is_success``.
    ``with_variables`` adds what generated code reads. ``kwargs`` go to ``gymnasium.make``.
    """
    task = find(name, **kwargs)
    return (task.with_variables() if with_variables else task).make()


def make_vec(name: str, num_envs: int, compiled: bool = True, **kwargs: Any) -> Any:
    """Return a task as a stable-baselines3 ``VecEnv``, compiled if it can be and may be.

    Its observations suit ``"MlpPolicy"``, unless they hold images. A shaper's functions still get
    the raw ones, if ``shaping.wrap`` comes first.
    """
    return vectorized(find(name, **kwargs), checked_value("num_envs", num_envs, Size), compiled)


def vectorized(task: Task, num_envs: int, compiled: bool, goals: bool = False) -> Any:
    require_extra("sb3", "stable_baselines3")
    from envs.adapters.vec_env import TaskVecEnv

    return TaskVecEnv(task, num_envs, compiled, goals)


def find(name: str, mission_words: Any = None, mission_length: Any = None, **kwargs: Any) -> Task:
    """Return the task of an alias, ``[module:]id``, ``gymnax/id`` or ``module:name``.

    The last names a ``JaxEnv``, its class, or a class or function that makes a Gymnasium one.

    With ``mission_words``, the policy reads those in the start of the observation's mission.
    """
    task = _find(name, **kwargs)
    if mission_words is None:
        if mission_length is not None:
            raise ShapingError("Set env.mission_words too, or leave out env.mission_length.")
        return task
    listed = checked_value("env.mission_words", mission_words, list[str])
    length = 16 if mission_length is None else mission_length
    length = checked_value("env.mission_length", length, Annotated[Size, Field(le=1000)])
    return task.with_mission(Vocabulary(tuple(dict.fromkeys(split(" ".join(listed)))), length))


def _find(name: str, **kwargs: Any) -> Task:
    env_id = canonical(name)
    bare_id = env_id.rpartition(":")[2]
    if env_id.startswith(gymnax_env.PREFIX):
        loaded = gymnax_env.load(env_id.removeprefix(gymnax_env.PREFIX), kwargs)
        return _compiled_only(gymnax_env.Gymnax(loaded))
    if own := _defined(env_id):
        return _own_task(env_id, own, kwargs)
    construct = functools.partial(_construct, env_id)
    entry_point = str(gym.registry[bare_id].entry_point)
    if entry_point.startswith(("nle.", "minihack.")):
        from envs.nethack_world import task as nethack

        return nethack.task(construct, bare_id, kwargs)
    if entry_point.startswith("minigrid."):
        from envs.minigrid_world import task as minigrid

        return minigrid.task(construct, bare_id, kwargs)
    if bare_id in games.GAMES:
        return games.task(construct, bare_id, kwargs)
    if bare_id == navigation.ID:
        return navigation.task(construct, kwargs)
    if bare_id in (gallery.ID, goal_maze.ID, hazards.ID):
        return Task.advised(functools.partial(construct, **kwargs))
    if bare_id in control.TASKS:
        return control.task(construct, bare_id, kwargs)
    if bare_id in small_tasks.TASKS:
        return small_tasks.task(construct, bare_id, kwargs)
    return Task(functools.partial(construct, **kwargs))


def canonical(name: str, also: Sequence[str] = ()) -> str:
    """Return the id that ``name`` stands for, in any letter case.

    ``also`` holds further names that a misspelling may be matched to.
    """
    if name.lower().startswith(gymnax_env.PREFIX):
        return gymnax_env.canonical(name)
    module, colon, bare = name.rpartition(":")
    _register(name)
    if _defined(name):
        return name
    chosen = choose("environment", bare, [*ALIASES, *also, *gym.registry])
    return module + colon + ALIASES.get(chosen, chosen)


def _defined(name: str) -> Any:
    """Return the environment, class or function that ``module:name`` is, unless it is an id."""
    module, _, bare = name.rpartition(":")
    found = getattr(importlib.import_module(module), bare, None) if module else None
    if issubclass(found if isinstance(found, type) else type(found), JaxEnv):
        return found
    is_registered = any(spec.name == bare for spec in gym.registry.values())
    return found if callable(found) and not is_registered else None


def _own_task(name: str, own: Any, kwargs: dict[str, Any]) -> Task:
    if isinstance(own, JaxEnv):
        kept = {key: value for key, value in settings_of(own).items() if key not in kwargs}
        return _compiled_only(build(type(own), kwargs, "env.", fixed=kept))
    if isinstance(own, type) and issubclass(own, JaxEnv):
        return _compiled_only(build(own, kwargs, "env."))
    return factory.task(name, own, kwargs)


def _compiled_only(env: JaxEnv) -> Task:
    env = checked(env)
    return Task(lambda render_mode=None: OnHost(env), compiled=Compiled(lambda: env, only=True))


def _register(name: str) -> None:
    """Import whatever puts ``name`` into Gymnasium's registry."""
    module, _, bare = name.rpartition(":")
    if bare.lower().startswith("nethack"):
        require_extra("nethack", "nle")
        importlib.import_module("nle")
    if bare.lower().startswith("minihack"):
        require_extra("minihack", "minihack", "pkg_resources")
        with warnings.catch_warnings(action="ignore"):  # that pkg_resources is deprecated
            importlib.import_module("minihack")
    if bare.lower().startswith(("minigrid", "babyai")):
        importlib.import_module("minigrid")
        importlib.import_module("envs.minigrid_world.families")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ShapingError(
                f"Cannot import {module!r} for {name} ({error}). Install it, or run from the "
                "folder that holds it."
            ) from error


def _construct(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    _register(env_id)  # a worker process starts with Gymnasium's own environments only
    try:
        return gym.make(env_id, **kwargs)
    except Exception as error:  # a bad argument can fail anywhere in the constructor
        reason = first_line(error).partition(" was raised from")[0]
        raise ShapingError(
            f"Cannot make {env_id}. {reason}. Check its arguments and the packages that it needs."
        ) from error
