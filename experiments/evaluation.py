"""The final evaluation: the unshaped task, on seeds that training never saw."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from agents.episodes import STEP_LIMIT, Episode, describe_episode
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Task
from shaping.steward import check_finite


def evaluation_seeds(run_seed: int, episodes: int) -> list[int]:
    first = int(np.random.default_rng(run_seed).integers(TRAINING_SEEDS - episodes))
    return [TRAINING_SEEDS + first + i for i in range(episodes)]


def act(policy: Policy, env: gym.Env[Any, Any], obs: Any) -> Any:
    return policy.act(obs, env.get_wrapper_attr("action_masks")() if policy.takes_masks else None)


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
                obs, reward, terminated, truncated, info = env.step(act(policy, env, obs))
                check_finite("In evaluation, the reward stream 'task'", float(reward), length)
                watch(seed, obs, info)
                task_return += float(reward)
                if terminated or truncated:
                    break
                if length == STEP_LIMIT:
                    warnings.warn(
                        f"Evaluation cuts episodes at {STEP_LIMIT} steps. "
                        "Set env.max_episode_steps to give the task a limit.",
                        stacklevel=1,
                    )
                    break
            yield describe_episode(task_return, length, info)
