"""Save a GIF of a run's policy in the real environment, with each reward stream beside it.

  python -m experiments.play run=runs/a

run=DIR    a run directory; its latest checkpoint plays
seed=N     picks the episode, among those that training never saw
steps=N    cuts a longer episode; 300 by default
out=FILE   by default play-<seed>.gif in the run directory
"""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import jax
from pydantic import Field

from experiments.cli import jax_setup
from experiments.cli.command_line import run_command
from experiments.plots import animation
from experiments.runs import directories, load_policy, run_config
from experiments.trainer import evaluation, pretraining
from shaping.core.contract import Checklist, State
from shaping.core.words import MISSION
from shaping.runtime.observations import step_on_a_copy
from shaping.utils.settings import Seed, Size, build
from shaping.wrappers.step_shaper import Options, StepShaper


@dataclasses.dataclass(frozen=True)
class Settings:
    run: Path = dataclasses.field(metadata={"help": "the directory of a run"})
    seed: Seed = 0
    steps: Annotated[Size, Field(le=1000)] = 300
    out: Path | None = None


def play(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    for stateful in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # pygame draws without either
        os.environ.setdefault(stateful, "dummy")
    settings = build(Settings, arguments)
    directory = directories.RunDirectory(settings.run)
    out = (
        directories.new_file(settings.out)
        if settings.out
        else directory.path / f"play-{settings.seed}.gif"
    )
    moments = record(directory, settings.seed, settings.steps)
    if moments[0].frame is None:
        print("This environment cannot draw itself, so the GIF shows only the rewards.")
    animation.save(moments, out)
    for line, _ in animation.checklist(moments):
        print(line)
    task_return = sum(moment.rewards["task"] for moment in moments[1:])
    print(f"Played {len(moments) - 1} steps, for a task return of {task_return:.4g}. Saved {out}")
    return 0


def record(directory: directories.RunDirectory, seed: int, steps: int) -> list[animation.Moment]:
    """Play one episode, with the shaper as the checkpoint has it, frozen."""
    plan = run_config.resolve(directory.read_single_config(), directory.path)
    plan = pretraining.with_models(plan, directory.path)
    policy, (episode_seed,) = load_policy(directory.path), evaluation.evaluation_seeds(seed, 1)
    with _drawing(plan) as env:
        options = Options(plan.agent_settings.gamma, 1.0, seed, bootstraps=True, update_every=steps)
        encoding = plan.task.encoding(env.observation_space)
        step_shaper = StepShaper(plan.shaper, encoding, env.action_space, 1, options, frozen=True)
        step_shaper.stateful.state = step_shaper.stateful.recover(
            directory.latest_checkpoint(), step_shaper.stateful.state
        )

        def moment(obs: Any, info: dict[str, Any], rewards: dict[str, float]) -> animation.Moment:
            frame = animation.picture(env.render()) if env.render_mode else None
            mission = str(obs.get(MISSION, "")) if isinstance(obs, dict) else ""
            caption = str(info.get("caption") or "")
            return animation.Moment(
                frame, caption, rewards, mission, _items(step_shaper.stateful.state)
            )

        policy.reset(episode_seed)
        obs, info = env.reset(seed=episode_seed)
        step_shaper.reset({0: (obs, info)})
        moments = [moment(obs, info, {})]
        for _ in range(steps):
            action = evaluation.act(policy, env, obs)
            obs, reward, terminated, truncated, info = step_on_a_copy(env, action)
            outcome = [action], [reward], [terminated], [truncated]
            _, streams = step_shaper.step(*outcome, successors={0: (obs, info)}, starts={})
            bonuses = {name: float(stream[0]) for name, stream in streams.items()}
            moments.append(moment(obs, info, {"task": reward} | bonuses))
            if terminated or truncated:
                break
    return moments


def _items(state: State) -> list[tuple[str, bool]]:
    parts = jax.tree.leaves(state.episodic, is_leaf=lambda part: isinstance(part, Checklist))
    return [item for part in parts if isinstance(part, Checklist) for item in part.items(0)]


def _drawing(plan: run_config.ResolvedConfig) -> gym.Env[Any, Any]:
    """Make the environment, so that it draws itself if it can."""
    with plan.task.make() as env:
        draws = "rgb_array" in env.metadata.get("render_modes", ())
    return plan.task.make(render_mode="rgb_array") if draws else plan.task.make()


def main(argv: list[str] | None = None) -> int:
    return run_command(play, __doc__, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
