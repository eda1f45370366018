"""Collecting demonstrations from a task's expert, or from a trained policy."""

import copy
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents.episodes import STEP_LIMIT
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Task
from experiments.runs.episode_loop import TimeStep, act, episode_steps
from shaping.core import words
from shaping.core.features import Feature, Source
from shaping.storage import demonstrations
from shaping.storage.demonstrations import RecordedEpisode
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Seed, Size

# As in EAGER, each episode draws its share of random actions (the key) with these probabilities.
NOISE = {0.0: 0.45, 0.1: 0.35, 0.4: 0.1, 0.8: 0.1}
PATIENCE = 200  # failed episodes in a row


@dataclasses.dataclass(frozen=True)
class Settings:
    out: Path = dataclasses.field(metadata={"help": "the folder to create"})
    episodes: Annotated[Size, Field(le=10**6)] = 5000
    noise: bool = True
    seed: Seed = 0
    instruction: Source | None = None


def instruction_feature(source: Source | None) -> Feature:
    return Feature(source or words.mission, words.text_of)


def collect(task: Task, policy: Policy | None, settings: Settings) -> None:
    """Save those episodes of ``policy``, or of the task's expert, that have a positive return."""
    if not (policy or task.expert):
        raise ShapingError(
            "This task has no expert to demonstrate instructions. Supply a Minari dataset, or "
            "collect one from a trained run: python -m experiments.demonstrate run=DIR out=DIR"
        )
    random = np.random.default_rng(settings.seed)
    with task.make() as env:
        attempts = (_attempt(task, env, policy, settings, random) for _ in itertools.count())
        episodes = (_first_success(attempts) for _ in range(settings.episodes))
        shown = progress_bar("demonstrate", settings.episodes, "episode", episodes)
        source = {"algorithm_name": "a trained policy" if policy else "the task's expert"}
        demonstrations.write(settings.out, env.observation_space, env.action_space, shown, source)


def _attempt(
    task: Task,
    env: gym.Env[Any, Any],
    policy: Policy | None,
    settings: Settings,
    random: np.random.Generator,
) -> RecordedEpisode:
    harmless = task.noise or range(demonstrations.choices(env.action_space))
    seed = int(random.integers(TRAINING_SEEDS))
    noise = random.choice(list(NOISE), p=list(NOISE.values())) * settings.noise

    def choose(step: TimeStep) -> int | None:
        action = act(policy, env, step.obs) if policy else expert(step.action)
        if action is None:
            return None
        return int(random.choice(harmless) if random.random() < noise else action)

    steps = episode_steps(env, choose, seed)
    step = next(steps)
    instruction = instruction_feature(settings.instruction).read(step.obs, step.info)
    if policy:
        policy.reset(seed)
    elif task.expert:
        expert = task.expert(env)  # It plans from the level that the reset has just generated.
    observations, actions, rewards = [copy.deepcopy(step.obs)], [], []
    for step in itertools.islice(steps, STEP_LIMIT):
        observations.append(copy.deepcopy(step.obs))
        actions.append(step.action)
        rewards.append(step.reward)
    return RecordedEpisode(instruction, seed, observations, actions, rewards, step.terminated)


def _first_success(attempts: Iterator[RecordedEpisode]) -> RecordedEpisode:
    for episode in itertools.islice(attempts, PATIENCE):
        if sum(episode.rewards) > 0:
            return episode
    raise ShapingError(
        f"{PATIENCE} episodes in a row earned no reward. Collect from a run that solves the task, "
        "or set noise=false."
    )
