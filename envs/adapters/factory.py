"""A task from the user's own class or function, which makes Gymnasium environments."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from envs.adapters.vector_env import Single, VectorBatch
from envs.task import Task
from shaping.utils.errors import ShapingError, first_line
from shaping.wrappers import refuse_shaped

_PLAIN = "Make the plain task, and pass the reward as shaping."


def task(name: str, make: Callable[..., Any], kwargs: Mapping[str, Any]) -> Task:
    """If ``make`` takes ``num_envs``, it makes a vector environment."""
    takes = set(inspect.signature(make).parameters)
    if getattr(make, "__module__", "").startswith("envpool."):  # whose signatures name neither
        takes |= {"num_envs", "seed"}
    if "num_envs" not in takes:
        return Task(Factory(name, make, kwargs))
    for key, ours in {"num_envs": "agent.num_envs", "seed": "seed"}.items():
        if key in kwargs:
            raise ShapingError(f"A run sets a vector environment's {key} itself. Write {ours}=.")
    vector = functools.partial(_vector, name, make, **kwargs)
    batch = functools.partial(VectorBatch, vector, "seed" in takes)
    return Task(lambda render_mode=None: Single(batch(1)), batch=batch)


class Factory:
    """Calls ``make`` with ``kwargs``, and with a ``render_mode`` if it takes one."""

    def __init__(self, name: str, make: Callable[..., Any], kwargs: Mapping[str, Any]) -> None:
        self._name, self._make, self._kwargs = name, make, dict(kwargs)
        self._limit = self._kwargs.pop("max_episode_steps", None)

    def __call__(self, **more: Any) -> gym.Env[Any, Any]:
        takes = inspect.signature(self._make).parameters
        arguments = self._kwargs | {key: more[key] for key in more if key in takes}
        env = _made(self._name, self._make, arguments)
        if isinstance(env, VectorEnv) or not isinstance(env, gym.Env):
            raise ShapingError(
                f"{self._name} made a {type(env).__name__}. Make one gymnasium.Env, or take "
                "num_envs and make a vector environment of that size."
            )
        refuse_shaped(env, _PLAIN)
        if getattr(env.unwrapped, "_is_in_a_run", False):
            raise ShapingError(
                f"{self._name} returned the same environment twice, but a run steps several. "
                "Make a new one in each call."
            )
        env.unwrapped._is_in_a_run = True  # type: ignore[attr-defined]
        return gym.wrappers.TimeLimit(env, self._limit) if self._limit else env


def _vector(name: str, make: Callable[..., Any], /, **arguments: Any) -> VectorEnv[Any, Any, Any]:
    env = _made(name, make, arguments)
    if not isinstance(env, VectorEnv) or env.num_envs != arguments["num_envs"]:
        raise ShapingError(
            f"{name} takes num_envs, so it must make a gymnasium.vector.VectorEnv of that size. "
            "To make single environments, rename that argument."
        )
    refuse_shaped(env, _PLAIN)
    return env


def _made(name: str, make: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        return make(**arguments)
    except Exception as error:  # this runs the user's code
        raise ShapingError(f"Cannot make {name}. {first_line(error)}.") from error
