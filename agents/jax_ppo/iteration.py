"""One iteration of PPO, as a pure function of a rollout. Both agents use it."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from agents.jax_ppo import heads
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import Experience, TrainState, update
from shaping.core.contract import Extras, Metrics, Shaper, State, Streams, Transition
from shaping.core.traits import EXPLORING
from shaping.runtime import bonus_scale
from shaping.runtime.observations import ObsBatch
from shaping.runtime.rollback import stays_finite
from shaping.runtime.stateful_shaper import rewards_are_usable, shape_rollout, update_shaper
from shaping.utils.pytree import Array, Tree


class RunnerState(NamedTuple):
    """The state of one run between two rollouts."""

    seed: Array
    learner: TrainState
    shaper: State
    collector: Tree = ()  # only compiled environments have a state that is a value


class Inputs(NamedTuple):
    """What all runs share. These are arguments of the program, which serves any values of them."""

    env: Tree  # the JaxEnv, or None on the host
    shaper: Shaper
    task_weight: Array
    iteration: Array = np.uint32(0)
    progress: Array = np.float32(0)  # from 0 to 1 over the run
    discounts: Array | None = None  # of the heads, if they grow


class Rollout(NamedTuple):
    """The same ``[T, B]`` steps, in the forms that the policy update and the shaper read."""

    experience: Experience
    transitions: Transition
    views: ObsBatch  # what the policy saw after each step, and after any reset
    annotated: Tree = None  # the next features to score with, if a service supplies some


class Batch(NamedTuple):
    """A scored rollout, with the other arguments of the policy update."""

    experience: Experience
    transitions: Transition
    streams: Streams
    task_weight: Array
    key: jax.Array
    progress: Array
    exploring: Array | None = None
    discounts: Array | None = None


class IterationReport(NamedTuple):
    """What the host checks and logs. The agents fill in the episodes."""

    usable: Array  # whether the rewards and the shaper's new state are finite
    learner: Metrics
    shaper: Metrics
    bonus_scale: Tree
    episodes: Array = 0
    episode_means: Tree = None


Updated: TypeAlias = tuple[TrainState, State, Metrics]
PolicyUpdate: TypeAlias = Callable[[PolicyModel, Shaper, TrainState, State, Batch], Updated]


def learn_from_rollout(
    model: PolicyModel, update: PolicyUpdate, run: RunnerState, rollout: Rollout, inputs: Inputs
) -> tuple[RunnerState, IterationReport, Streams]:
    """Score the rollout, update the policy, update the shaper, and measure the result."""
    settings, shaper, (experience, steps, views, annotated) = model.settings, inputs.shaper, rollout
    value, onward = (heads.by_name(settings, x) for x in (experience.value, experience.next_value))
    task_reward = inputs.task_weight * _clipped(settings, steps.reward)
    extras = Extras(value, onward, experience.log_prob, task_reward)
    to_score = steps if annotated is None else steps.replace(next_features=annotated)
    scored, bonuses = shape_rollout(shaper, run.shaper, to_score, views, extras)

    streams, key = {"task": steps.reward} | bonuses, iteration_keys(run.seed, inputs.iteration)[1]
    exploring = _exploring(shaper.diagnostics(scored))
    schedules = inputs.progress, exploring, inputs.discounts
    batch = Batch(experience, steps, streams, inputs.task_weight, key, *schedules)
    learner, state, losses = update(model, shaper, run.learner, scored, batch)

    step_count = (inputs.iteration + 1) * np.uint32(settings.batch_size)
    state, metrics = update_shaper(shaper, state, steps, run.seed, step_count)

    weighted = bonuses | {"task": task_reward}
    scale = bonus_scale.measure(weighted, steps.terminated, steps.done, steps.valid)
    finite = stays_finite((state.shared, state.episodic), (run.shaper.shared, scored.episodic))
    usable = rewards_are_usable(steps, bonuses) & finite
    report = IterationReport(usable, losses, metrics | shaper.diagnostics(state), scale)
    return run._replace(learner=learner, shaper=state), report, streams


def plain_update(
    model: PolicyModel, shaper: Shaper, learner: TrainState, state: State, batch: Batch
) -> Updated:
    """The ``PolicyUpdate`` for every shaper that needs no gradients."""
    learner, metrics = update_policy(model, learner, batch)
    return learner, state, metrics


def update_policy(
    model: PolicyModel, learner: TrainState, batch: Batch
) -> tuple[TrainState, Metrics]:
    """Run PPO's update on the batch's reward streams."""
    reward = rewards_by_head(model.settings, batch)
    learner, losses = update(
        model,
        learner,
        batch.experience,
        reward,
        batch.key,
        batch.progress,
        batch.discounts,
        batch.exploring,
    )
    streams = batch.streams | {"total": heads.policy_sum(model.settings, reward)}
    means = {f"reward/{name}": stream.mean() for name, stream in streams.items()}
    return learner, means | {f"ppo/{name}": value for name, value in losses.items()}


def rewards_by_head(settings: PPOSettings, batch: Batch) -> Array:
    task = _clipped(settings, batch.streams["task"])
    return heads.rewards(settings, batch.streams | {"task": batch.task_weight * task}, task)


def iteration_keys(seed: Array, iteration: Array) -> jax.Array:
    """Return the keys of a rollout and of its update, so that a run stores no random state."""
    key = jax.random.split(jax.random.key(seed))[1]
    return jax.random.split(jax.random.fold_in(key, iteration))


def _exploring(diagnostics: Metrics) -> Array | None:
    """Return how far the shaper, or any part of it, is still searching for the task's reward."""
    found = [value for name, value in diagnostics.items() if name.split("/")[-1] == EXPLORING]
    return jnp.array(found).max() if found else None


def _clipped(settings: PPOSettings, task_reward: Array) -> Array:
    limit = settings.task_clip or jnp.inf
    return task_reward.clip(-limit, limit)
