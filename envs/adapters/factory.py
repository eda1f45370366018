"""A task from the user's own class or function, which makes one Gymnasium environment."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from shaping.utils.errors import ShapingError, first_line
from shaping.wrappers import refuse_shaped


class Factory:
    """Calls ``make`` with ``kwargs``, and with a ``render_mode`` if it takes one."""

    def __init__(self, name: str, make: Callable[..., Any], kwargs: Mapping[str, Any]) -> None:
        self._name, self._make, self._kwargs = name, make, dict(kwargs)
        self._limit = self._kwargs.pop("max_episode_steps", None)

    def __call__(self, **more: Any) -> gym.Env[Any, Any]:
        takes = inspect.signature(self._make).parameters
        try:
            env = self._make(**self._kwargs | {key: more[key] for key in more if key in takes})
        except Exception as error:  # this runs the user's code
            raise ShapingError(f"Cannot make {self._name}. {first_line(error)}.") from error
        if not isinstance(env, gym.Env):
            raise ShapingError(f"{self._name} made a {type(env).__name__}. Make one gymnasium.Env.")
        refuse_shaped(env, "Make the plain task, and pass the reward as shaping.")
        if getattr(env.unwrapped, "_is_in_a_run", False):
            raise ShapingError(
                f"{self._name} returned the same environment twice, but a run steps several. "
                "Make a new one in each call."
            )
        env.unwrapped._is_in_a_run = True  # type: ignore[attr-defined]
        return gym.wrappers.TimeLimit(env, self._limit) if self._limit else env
