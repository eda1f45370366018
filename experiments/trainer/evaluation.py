"""The final evaluation: the unshaped task, on seeds that training never saw."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from agents.episodes import STEP_LIMIT, Episode, describe_episode
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Task
from shaping.runtime.bound_shaper import check_finite
from shaping.runtime.observations import step_on_a_copy
from shaping.utils.errors import ShapingError

_LIMITS = (
    *("_max_episode_steps", "max_episode_steps", "max_steps", "max_steps_in_episode"),
    *("max_episode_length", "episode_length", "time_limit", "horizon"),
)


def evaluation_seeds(run_seed: int, episodes: int) -> list[int]:
    first = int(np.random.default_rng(run_seed).integers(TRAINING_SEEDS - episodes))
    return [TRAINING_SEEDS + first + i for i in range(episodes)]


def act(policy: Policy, env: gym.Env[Any, Any], obs: Any) -> Any:
    return policy.act(obs, env.get_wrapper_attr("action_masks")() if policy.takes_masks else None)


def _time_limit(env: Any) -> float | None:
    """Return the longest limit that an environment or a wrapper states under a customary name."""
    stated = []
    while env is not None:
        stated += [getattr(env, name, None) for name in _LIMITS]
        env = vars(env).get("env", vars(env).get("_env")) if hasattr(env, "__dict__") else None
    limits = (float(n) for n in stated if isinstance(n, numbers.Real))
    return max((n for n in limits if 0 < n < np.inf), default=None)


def play(
    task: Task,
    policy: Policy,
    seeds: Iterable[int],
    watch: Callable[[int, Any, Any], None] = lambda *_: None,
) -> Iterator[Episode]:
    """Play one whole episode for each seed. ``watch`` gets it, with each observation and info."""
    with task.make() as env:
        for seed in seeds:
            policy.reset(seed)
            (obs, info), task_return = env.reset(seed=seed), 0.0
            watch(seed, obs, info)
            for length in itertools.count(1):
                action = act(policy, env, obs)
                obs, reward, terminated, truncated, info = step_on_a_copy(env, action)
                check_finite("In evaluation, the reward stream 'task'", reward, length)
                watch(seed, obs, info)
                task_return += reward
                if terminated or truncated:
                    break
                if length % STEP_LIMIT == 0 and length > (_time_limit(env) or 0):
                    raise ShapingError(
                        f"An episode of the evaluation has not ended after {length:,} steps, so it "
                        "has no return. Give the task a time limit with env.max_episode_steps=N, "
                        "which a resumed run accepts too."
                    )
            yield describe_episode(task_return, length, info)
