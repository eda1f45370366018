"""Collecting demonstrations from a task's expert, or from a trained policy."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents.episodes import STEP_LIMIT, describe_episode
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Task
from experiments.runs.episode_loop import TimeStep, act, episode_steps, random_play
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
# The default episodes and noise: a language model needs many, with mistakes, and imitation neither.
WITH_INSTRUCTIONS, WITHOUT = (5000, True), (50, False)
RANDOM_EPISODES = 1000


@dataclasses.dataclass(frozen=True)
class Settings:
    out: Path = dataclasses.field(metadata={"help": "the folder to create"})
    episodes: Annotated[Size, Field(le=10**6)] | None = None
    noise: bool | None = None
    random: bool = False
    expert: Callable[[Any], Any] | None = None
    seed: Seed = 0
    instruction: Source | None = None


def instruction_feature(source: Source | None) -> Feature:
    return Feature(source or words.mission, words.text_of)


def collect(task: Task, policy: Policy | None, settings: Settings) -> int:
    """Save episodes of ``policy``, or of the task's expert, but no failures. Return how many."""
    if settings.expert and (policy or settings.random):
        raise ShapingError("Only one can play. Leave out expert, or else run and random.")
    if settings.random:
        return _collect_random_play(task, settings)
    if not (policy or settings.expert or task.expert):
        raise ShapingError(
            "This task has no expert to demonstrate it. Supply a Minari dataset, or record one "
            "with python -m experiments.demonstrate: run=DIR records a trained policy, "
            "expert=module:function a script, and random=true random play."
        )
    random = np.random.default_rng(settings.seed)
    with task.make() as env:
        space = env.observation_space
        has_mission = isinstance(space, gym.spaces.Dict) and words.MISSION in space.spaces
        instruction = settings.instruction or (words.mission if has_mission else None)
        count, noise = WITH_INSTRUCTIONS if instruction else WITHOUT
        count, noise = (
            settings.episodes or count,
            noise if settings.noise is None else settings.noise,
        )
        settings = dataclasses.replace(settings, noise=noise, instruction=instruction)
        env.action_space.seed(settings.seed)
        attempts = (_attempt(task, env, policy, settings, random) for _ in itertools.count())
        episodes = (_first_success(attempts) for _ in range(count))
        shown = progress_bar("demonstrate", count, "episode", episodes)
        source = {"algorithm_name": "a trained policy" if policy else "the task's expert"}
        demonstrations.write(settings.out, space, env.action_space, shown, source)
    return count


def _collect_random_play(task: Task, settings: Settings) -> int:
    random, count = np.random.default_rng(settings.seed), settings.episodes or RANDOM_EPISODES
    with task.make() as env:
        env.action_space.seed(settings.seed)
        choose, seeds = (
            random_play(env, random),
            random.integers(TRAINING_SEEDS, size=count).tolist(),
        )
        episodes = (_recorded(episode_steps(env, choose, seed), seed)[0] for seed in seeds)
        shown = progress_bar("demonstrate", count, "episode", episodes)
        source = {"algorithm_name": "random play"}
        demonstrations.write(settings.out, env.observation_space, env.action_space, shown, source)
    return count


def _recorded(steps: Iterable[TimeStep], seed: int) -> tuple[RecordedEpisode, TimeStep]:
    """Return an episode, and its last step."""
    observations, actions, rewards = [], [], []
    for step in itertools.islice(steps, STEP_LIMIT + 1):
        observations.append(copy.deepcopy(step.obs))
        actions.append(copy.deepcopy(step.action))
        rewards.append(step.reward)
    return RecordedEpisode(
        None, seed, observations, actions[1:], rewards[1:], step.terminated
    ), step


def _attempt(
    task: Task,
    env: gym.Env[Any, Any],
    policy: Policy | None,
    settings: Settings,
    random: np.random.Generator,
) -> RecordedEpisode | None:
    """Play an episode, and return it unless it failed."""
    space: Any = env.action_space
    is_discrete = isinstance(space, gym.spaces.Discrete)
    harmless = task.noise or (space.start + np.arange(space.n) if is_discrete else ())
    seed = int(random.integers(TRAINING_SEEDS))
    noise = random.choice(list(NOISE), p=list(NOISE.values())) * bool(settings.noise)

    def choose(step: TimeStep) -> Any:
        if settings.expert:
            action = Feature(settings.expert, lambda action: action).read(step.obs, step.info)
        else:
            action = act(policy, env, step.obs) if policy else expert(step.action)
        if action is None or random.random() >= noise:
            return action
        return int(random.choice(harmless)) if is_discrete else space.sample()

    steps = episode_steps(env, choose, seed)
    step = next(steps)
    source = settings.instruction
    instruction = instruction_feature(source).read(step.obs, step.info) if source else None
    if policy:
        policy.reset(seed)
    elif task.expert:
        expert = task.expert(env)  # It plans from the level that the reset has just generated.
    episode, last = _recorded(itertools.chain([step], steps), seed)
    # A dense reward's sign says nothing, so without an instruction only the task can say so.
    success = (
        last.episode_return > 0 if source else describe_episode(0, 0, last.info).get("success")
    )
    return None if success == 0 else episode._replace(instruction=instruction)


def _first_success(attempts: Iterator[RecordedEpisode | None]) -> RecordedEpisode:
    if episode := next(filter(None, itertools.islice(attempts, PATIENCE)), None):
        return episode
    raise ShapingError(
        f"{PATIENCE} episodes in a row failed. Collect from a run that solves the task, "
        "or set noise=false."
    )
