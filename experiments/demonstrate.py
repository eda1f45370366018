"""Collect rewarded episodes with their instructions, as a Minari dataset.

  python -m experiments.demonstrate env=BabyAI-PutNextLocal-v0 out=put-next-v0
  python -m experiments.demonstrate run=runs/a out=mine-v0

env=NAME         a task with an expert: any BabyAI level, or Navigation; or
run=DIR          a run, whose latest policy plays
episodes=N       5,000 by default
noise=false      take no random actions
seed=N
instruction=...  an info key, or module:function of an observation; by default obs["mission"]
out=DIR          the folder to make
"""

import copy
import dataclasses
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents.episodes import STEP_LIMIT
from agents.interface import TRAINING_SEEDS, Policy
from envs.task import Advice, Task
from experiments.cli import jax_setup
from experiments.cli.command_line import run_command, with_functions
from experiments.runs import directories
from experiments.trainer import evaluation
from experiments.trainer.players import player_of
from shaping.core import words
from shaping.core.features import Feature, Source
from shaping.runtime.observations import step_on_a_copy
from shaping.storage import demonstrations
from shaping.storage.demonstrations import Episode
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Seed, Size, build

# Each episode draws its share of random actions, as in EAGER.
NOISE = {0.0: 0.45, 0.1: 0.35, 0.4: 0.1, 0.8: 0.1}
PATIENCE = 200  # failures in a row


@dataclasses.dataclass(frozen=True)
class Settings:
    out: Path = dataclasses.field(metadata={"help": "the folder to make"})
    episodes: Annotated[Size, Field(le=10**6)] = 5000
    noise: bool = True
    seed: Seed = 0
    instruction: Source | None = None


def demonstrate(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    player, own = player_of(arguments, "its expert")
    settings = build(Settings, with_functions(own), also=["env", "run"])
    settings = dataclasses.replace(settings, out=directories.new_file(settings.out))
    collect(player.task, player.policy, settings)
    print(f"Saved {settings.episodes:,} episodes in {settings.out}")
    return 0


def collect(task: Task, policy: Policy | None, settings: Settings) -> None:
    """Write the episodes of ``policy``, or of the task's expert, that earn a positive return."""
    instruction = Feature(settings.instruction or words.mission, words.text_of)
    with task.make() as env:
        played = _rewarded(_attempts(task, env, policy, instruction, settings))
        episodes = itertools.islice(played, settings.episodes)
        shown = progress_bar("demonstrate", settings.episodes, "episode", episodes)
        source = {"algorithm_name": "a trained policy" if policy else "the task's expert"}
        demonstrations.write(settings.out, env.observation_space, env.action_space, shown, source)


def _attempts(
    task: Task,
    env: gym.Env[Any, Any],
    policy: Policy | None,
    instruction: Feature,
    settings: Settings,
) -> Iterator[Episode]:
    random = np.random.default_rng(settings.seed)
    harmless = task.noise or range(demonstrations.choices(env.action_space))
    while True:
        seed = int(random.integers(TRAINING_SEEDS))
        noise = random.choice(list(NOISE), p=list(NOISE.values())) * settings.noise
        obs, info = env.reset(seed=seed)
        seen = [copy.deepcopy(obs)]
        advise = _adviser(task, env, policy, seed, seen)
        episode = Episode(instruction.read(obs, info), seed, seen, [], [], False)
        action, done = None, False
        while not done and (action := advise(action)) is not None:
            action = int(random.choice(harmless) if random.random() < noise else action)
            obs, reward, terminated, truncated, _ = step_on_a_copy(env, action)
            seen.append(copy.deepcopy(obs))
            episode.actions.append(action)
            episode.rewards.append(reward)
            episode = episode._replace(terminated=terminated)
            done = terminated or truncated or len(episode.actions) == STEP_LIMIT
        yield episode


def _adviser(
    task: Task, env: gym.Env[Any, Any], policy: Policy | None, seed: int, seen: list[Any]
) -> Advice:
    if policy:
        policy.reset(seed)
        return lambda _: evaluation.act(policy, env, seen[-1])
    if not task.expert:
        raise ShapingError(
            "This task has no expert to demonstrate instructions. Bring a Minari dataset, or "
            "collect one from a trained run: python -m experiments.demonstrate run=DIR out=DIR"
        )
    return task.expert(env)


def _rewarded(attempts: Iterator[Episode]) -> Iterator[Episode]:
    while won := next(
        (e for e in itertools.islice(attempts, PATIENCE) if sum(e.rewards) > 0), None
    ):
        yield won
    raise ShapingError(
        f"{PATIENCE} episodes in a row earned nothing. Collect from a run that solves the task, "
        "or set noise=false."
    )


def main(argv: list[str] | None = None) -> int:
    return run_command(demonstrate, __doc__, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
