"""Save a GIF of a run's policy in the real environment, with each reward stream beside it.

  python -m experiments.play run=runs/a

run=DIR   The latest checkpoint of this run plays.
seed=N    The seed picks the episode, among those that training never saw.
steps=N   Stop a longer episode after N steps. The default is 300.
out=FILE  Write the GIF here. The default is play-<seed>.gif in the run directory.
"""

import dataclasses
import functools
import itertools
import os
from pathlib import Path
from typing import Annotated, Any

import jax
from pydantic import Field

from experiments.cli import jax_setup
from experiments.cli.command_line import run_command
from experiments.plots import animation
from experiments.runs import directories, load_policy, run_config
from experiments.runs.episode_loop import episode_steps
from experiments.trainer import evaluation, pretraining
from shaping.core.contract import Checklist, State
from shaping.core.words import MISSION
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
    for driver in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # pygame draws without either
        os.environ.setdefault(driver, "dummy")
    settings = build(Settings, arguments)
    directory = directories.RunDirectory(settings.run)
    out = directories.new_file(settings.out) if settings.out else None
    out = out or directory.path / f"play-{settings.seed}.gif"
    frames = frames_of(directory, settings.seed, settings.steps)
    if frames[0].picture is None:
        print("This environment cannot draw itself, so the GIF shows only the rewards.")
    animation.save(frames, out)
    for line, _ in animation.checklist(frames):
        print(line)
    task_return = sum(frame.rewards["task"] for frame in frames[1:])
    print(f"Played {len(frames) - 1} steps, for a task return of {task_return:.4g}. Saved {out}")
    return 0


def frames_of(directory: directories.RunDirectory, seed: int, steps: int) -> list[animation.Frame]:
    """Play one episode, with the checkpoint's shaper frozen."""
    config = run_config.resolve(directory.read_single_config(), directory.path)
    config = pretraining.with_models(config, directory.path)
    policy, (episode_seed,) = load_policy(directory.path), evaluation.evaluation_seeds(seed, 1)
    task, gamma, frames = config.task, config.agent_settings.gamma, []
    with task.make() as env:
        can_render = "rgb_array" in env.metadata.get("render_modes", ())
    with task.make(render_mode="rgb_array") if can_render else task.make() as env:
        options = Options(gamma, 1.0, seed, bootstraps=True, update_every=steps)
        encoding = task.encoding(env.observation_space)
        shaper = StepShaper(config.shaper, encoding, env.action_space, 1, options, frozen=True)
        stateful = shaper.stateful
        stateful.state = stateful.recover(directory.latest_checkpoint(), stateful.state)
        for step in itertools.islice(episode_steps(env, policy, episode_seed), steps + 1):
            seen, rewards = {0: (step.obs, step.info)}, {}
            if step.t == 0:
                shaper.reset(seen)
            else:
                outcome = [step.action], [step.reward], [step.terminated], [step.truncated]
                _, streams = shaper.step(*outcome, successors=seen, starts={})
                rewards = {"task": step.reward} | {k: float(r[0]) for k, r in streams.items()}
            picture = animation.picture(env.render()) if env.render_mode else None
            mission = str(step.obs.get(MISSION, "")) if isinstance(step.obs, dict) else ""
            caption, items = str(step.info.get("caption") or ""), _checklist(stateful.state)
            frames.append(animation.Frame(picture, caption, rewards, mission, items))
    return frames


def _checklist(state: State) -> list[tuple[str, bool]]:
    parts = jax.tree.leaves(state.episodic, is_leaf=lambda part: isinstance(part, Checklist))
    return [item for part in parts if isinstance(part, Checklist) for item in part.items(0)]


main = functools.partial(run_command, play, __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
