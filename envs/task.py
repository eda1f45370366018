"""What the rest of the project needs to know about a task."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import gymnasium as gym

from shaping.core.jax_env import JaxEnv
from shaping.core.words import MISSION, Vocabulary, with_mission
from shaping.runtime.env_batch import EnvBatch
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding, default_encoding

VARIABLES = "variables"  # the key in ``info``

# From the last action, or None at the start, to the next one, or None to give up.
Advice: TypeAlias = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Compiled:
    """A task's version for compiled code.

    Attributes:
        report: From the seeds of the final evaluation, to what the summary should add.
        only: Whether the task has no host version of its own.
    """

    make: Callable[[], JaxEnv]
    report: Callable[[Sequence[int]], dict[str, Any]] = lambda seeds: {}
    only: bool = False


@dataclasses.dataclass(frozen=True)
class Task:
    """A task, and all knowledge of it.

    Attributes:
        make: Builds the environment, repaired, with the raw observations of ``gymnasium.make``.
            It takes ``render_mode="rgb_array"``, for an environment that can draw itself.
        encoding: From the raw observation space to what a policy sees.
        shaper_defaults: Settings that the task supplies to shapers, such as ``goal`` and ``key``.
        eval_episodes: The size of the final evaluation.
        why_not_compiled: What to tell a user who might expect ``compiled``, where it is None.
        settings: Those of ``env.<key>`` that are ours, defaults included, for a run's config.
        add_variables: Wraps the environment so that its ``info`` holds ``VARIABLES``, for generated
            code. They take time, so they are there only when asked for.
        expert: Starts to advise on the episode that an environment has just begun.
        noise: The actions that demonstrations take at random, by default all.
        batch: Makes many environments that step in one call, if the task has such a version.
        search_defaults: Its ``descriptor`` and its ``view``, for a search.

    On an episode's last step, ``info["is_success"]`` or ``info["success"]`` says whether it
    succeeded and ``info["statistics"]`` holds numbers to log, where the task has such notions. On
    a grid, each step's ``info["grid_cell"]`` is the agent's column and row.
    """

    make: Callable[..., gym.Env[Any, Any]]
    encoding: Callable[[gym.Space[Any]], Encoding] = default_encoding
    shaper_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    eval_episodes: int = 100
    compiled: Compiled | None = None
    why_not_compiled: str = ""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    add_variables: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] = lambda env: env
    expert: Callable[[gym.Env[Any, Any]], Advice] | None = None
    noise: tuple[int, ...] = ()
    batch: Callable[[int], EnvBatch] | None = None
    search_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def advised(cls, make: Callable[..., gym.Env[Any, Any]]) -> Self:
        """Return the task of an environment whose method ``advise`` is its expert."""
        return cls(make, expert=lambda env: env.get_wrapper_attr("advise"))

    def with_variables(self) -> Self:
        make, add = self.make, self.add_variables
        return dataclasses.replace(self, make=lambda **more: add(make(**more)))

    def with_mission(self, vocabulary: Vocabulary) -> Self:
        """Let the policy read the observation's mission."""
        plain = self.encoding

        def encoding(space: gym.Space[Any]) -> Encoding:
            if not (isinstance(space, gym.spaces.Dict) and MISSION in space.spaces):
                raise ShapingError(f"The observation has no {MISSION!r}. Leave out mission_words.")
            return with_mission(plain(space), vocabulary)

        return dataclasses.replace(self, encoding=encoding)
