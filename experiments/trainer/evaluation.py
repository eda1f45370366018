"""The final evaluation: the unshaped task, on seeds that training never saw."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from agents.episodes import STEP_LIMIT
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Task
from experiments.runs.episode_loop import TimeStep, episode_steps
from shaping.runtime.bound_shaper import check_finite
from shaping.utils.errors import ShapingError

_LIMITS = (
    *("_max_episode_steps", "max_episode_steps", "max_steps", "max_steps_in_episode"),
    *("max_episode_length", "episode_length", "time_limit", "horizon"),
)


def evaluation_seeds(run_seed: int, episodes: int) -> list[int]:
    first = int(np.random.default_rng(run_seed).integers(TRAINING_SEEDS - episodes))
    return [TRAINING_SEEDS + first + i for i in range(episodes)]


def evaluation_steps(task: Task, policy: Policy, seeds: Iterable[int]) -> Iterator[TimeStep]:
    """Yield the steps of one whole episode for each seed."""
    with task.make() as env:
        for seed in seeds:
            for step in episode_steps(env, policy, seed):
                check_finite("In evaluation, the reward stream 'task'", step.reward, step.t)
                yield step
                is_long = step.t > 0 and step.t % STEP_LIMIT == 0
                if is_long and not step.done and step.t > time_limit(env):
                    raise ShapingError(
                        f"An evaluation episode has not ended after {step.t:,} steps, so it has no "
                        "return. Give the task a time limit with env.max_episode_steps=N, which a "
                        "resumed run accepts too."
                    )


def time_limit(env: Any) -> float:
    """Return the longest limit that the environment or a wrapper states by a usual name, or 0."""
    stated = []
    while env is not None:
        stated += [getattr(env, name, None) for name in _LIMITS]
        env = vars(env).get("env", vars(env).get("_env")) if hasattr(env, "__dict__") else None
    limits = (float(n) for n in stated if isinstance(n, numbers.Real))
    return max((n for n in limits if 0 < n < np.inf), default=0)
