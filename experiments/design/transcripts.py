"""Episodes as generated code sees them: the variables after each action."""

import copy
import itertools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from agents.episodes import describe_episode
from agents.interface import Policy
from envs.task import Task
from experiments.runs.episode_loop import TimeStep, episode_steps
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer.evaluation import evaluation_steps
from shaping.core.features import Feature, Source
from shaping.methods.generated_code.feedback import Transcript, TranscriptStep
from shaping.utils.errors import ShapingError

STATE_BYTES = 20_000
SAMPLE_STEPS = 2000


def transcribe(
    config: ResolvedConfig, state: Source, policy: Policy, seeds: Iterable[int]
) -> Iterator[Transcript]:
    """Play an episode for each seed. ``state`` is the shaper's setting of that name."""
    steps = []
    clip = getattr(config.agent_settings, "task_clip", None) or np.inf
    for step in evaluation_steps(config.task, policy, seeds):
        if step.t:
            reward = config.settings.task_weight * float(np.clip(step.reward, -clip, clip))
            steps.append(TranscriptStep(variables(state, step), copy.deepcopy(step.action), reward))
        if step.done:
            success = describe_episode(step.episode_return, step.t, step.info).get("success")
            yield Transcript(steps, None if success is None else bool(success))
            steps = []


def random_play(task: Task, state: Source, with_resets: bool) -> list[tuple[Any, Any]]:
    """Return states and the random actions that led to them."""
    samples: list[tuple[Any, Any]] = []
    with task.make() as env:
        env.action_space.seed(0)
        for seed in itertools.takewhile(lambda _: len(samples) < SAMPLE_STEPS, itertools.count()):
            steps = episode_steps(env, None, seed)
            for step in itertools.islice(steps, 0 if with_resets else 1, 1 + SAMPLE_STEPS // 10):
                action = step.action.item() if isinstance(step.action, np.generic) else step.action
                samples.append((variables(state, step), action))
    return samples


def variables(state: Source, step: TimeStep) -> Any:
    """Return a copy of what the code would get."""
    data = Feature(state, pickle.dumps).read(step.obs, step.info)
    if len(data) > STATE_BYTES:
        raise ShapingError(
            f"One state takes {len(data):,} bytes, and at most {STATE_BYTES:,} are kept per step. "
            "Set shaping.state to a function from an observation to a few named variables."
        )
    return pickle.loads(data)
