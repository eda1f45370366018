"""What the rest of the project needs to know about a task."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from shaping.spaces import Encoding, default_encoding


@dataclasses.dataclass(frozen=True)
class Task:
    """A task, and all knowledge of it.

    Attributes:
        make: Builds the environment, repaired, with the raw observations of ``gymnasium.make``.
        encoding: From the raw observation space to what a policy sees.
        offers: Shaper settings that the task can supply, such as ``goal``, ``caption`` and ``key``.
        eval_episodes: The size of the final evaluation.

    On an episode's last step, ``info["is_success"]`` says whether it succeeded and
    ``info["statistics"]`` holds numbers to log, where the task has such notions.
    """

    make: Callable[[], gym.Env[Any, Any]]
    encoding: Callable[[gym.Space[Any]], Encoding] = default_encoding
    offers: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    eval_episodes: int = 100
