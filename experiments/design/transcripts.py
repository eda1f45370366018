"""Episodes as generated code sees them: the variables after each action."""

import copy
import dataclasses
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from agents.interface import Policy
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import evaluation
from shaping.core.features import Feature, Source
from shaping.methods.generated_code.feedback import Transcript, TranscriptStep
from shaping.runtime.observations import step_on_a_copy
from shaping.utils.errors import ShapingError

STATE_BYTES = 20_000


def transcribe(
    plan: ResolvedConfig, state: Source, policy: Policy, seeds: Iterable[int]
) -> Iterator[Transcript]:
    """Play an episode for each seed. ``state`` is the shaper's setting of that name."""
    steps: list[TranscriptStep] = []
    clip = getattr(plan.agent_settings, "task_clip", None) or np.inf

    class Noting(gym.Wrapper[Any, Any, Any, Any]):
        def step(self, action: Any) -> Any:
            obs, reward, _, _, info = result = step_on_a_copy(self.env, action)
            paid = plan.settings.task_weight * float(np.clip(reward, -clip, clip))
            steps.append(TranscriptStep(variables(state, obs, info), copy.deepcopy(action), paid))
            return result

    task = dataclasses.replace(plan.task, make=lambda: Noting(plan.task.make()))
    for episode in evaluation.play(task, policy, seeds):
        yield Transcript(steps.copy(), bool(episode["success"]) if "success" in episode else None)
        steps.clear()


def variables(state: Source, obs: Any, info: dict[str, Any]) -> Any:
    """Return a copy of what the code would get."""
    data = Feature(state, pickle.dumps).read(obs, info)
    if len(data) > STATE_BYTES:
        raise ShapingError(
            f"One state takes {len(data):,} bytes, and at most {STATE_BYTES:,} are kept a step. "
            "Set shaping.state to a function from an observation to a few named variables."
        )
    return pickle.loads(data)
