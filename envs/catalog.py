"""Tasks by name."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from envs import minigrid_task
from envs.task import Task
from shaping.errors import ShapingError, choose, first_line, require_extra

ALIASES = {"NetHack": "NetHackScore-v0"}


def make(name: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Return a task as a repaired Gymnasium environment, for use in your own scripts.

    Where the task has them, ``info`` holds its ``caption``, ``count_key`` and ``is_success``.
    ``kwargs`` go to ``gymnasium.make``.
    """
    return find(name, **kwargs).make()


def find(name: str, **kwargs: Any) -> Task:
    """Return the task of an alias or a Gymnasium id, which may be written ``module:id``."""
    env_id = canonical(name)
    bare_id = env_id.rpartition(":")[2]
    construct = functools.partial(_construct, env_id)
    entry_point = str(gym.registry[bare_id].entry_point)
    if entry_point.startswith("nle."):
        from envs import nethack_task

        return nethack_task.task(construct, bare_id, kwargs)
    if entry_point.startswith("minigrid."):
        return minigrid_task.task(functools.partial(construct, **kwargs))
    return Task(functools.partial(construct, **kwargs))


def canonical(name: str, also: Sequence[str] = ()) -> str:
    """Return the Gymnasium id that ``name`` stands for, in any letter case.

    ``also`` holds further names that a misspelling may be matched to.
    """
    module, colon, bare = name.rpartition(":")
    _register(name)
    chosen = choose("environment", bare, [*ALIASES, *also, *gym.registry])
    return module + colon + ALIASES.get(chosen, chosen)


def _register(name: str) -> None:
    """Import whatever puts ``name`` into Gymnasium's registry."""
    module, _, bare = name.rpartition(":")
    if bare.lower().startswith("nethack"):
        require_extra("nethack", "nle")
        importlib.import_module("nle")
    if bare.lower().startswith(("minigrid", "babyai")):
        importlib.import_module("minigrid")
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
