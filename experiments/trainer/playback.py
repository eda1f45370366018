"""Playing one episode of a run again, as the frames of an animation."""

import itertools
import os

import jax

from envs.task import Task
from experiments.plots import animation
from experiments.runs import directories, load_policy, run_config
from experiments.runs.episode_loop import episode_steps
from experiments.trainer import evaluation, pretraining
from shaping.core.contract import Checklist, State
from shaping.core.words import MISSION
from shaping.wrappers.step_shaper import Options, StepShaper

STEPS = 300


def frames_of(
    directory: directories.RunDirectory, seed: int = 0, steps: int = STEPS
) -> list[animation.Frame]:
    """Play one episode, with the checkpoint's shaper frozen."""
    for driver in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # pygame draws without either
        os.environ.setdefault(driver, "dummy")
    config = run_config.resolve(directory.read_single_config(), directory.path)
    config = pretraining.with_models(config, directory.path)
    policy, (episode_seed,) = load_policy(directory.given), evaluation.evaluation_seeds(seed, 1)
    task, gamma, frames = config.task, config.agent_settings.gamma, []
    judged = [name for name, stream in config.shaper.traits().streams.items() if stream.has_service]
    with task.make(render_mode="rgb_array") if can_render(task) else task.make() as env:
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
            bonus = sum(rewards.get(name, 0.0) for name in judged)
            frames.append(animation.Frame(picture, caption, rewards, mission, items, bonus))
    return frames


def can_render(task: Task) -> bool:
    with task.make() as env:
        return "rgb_array" in env.metadata.get("render_modes", ())


def _checklist(state: State) -> list[tuple[str, bool]]:
    parts = jax.tree.leaves(state.episodic, is_leaf=lambda part: isinstance(part, Checklist))
    return [item for part in parts if isinstance(part, Checklist) for item in part.items(0)]
