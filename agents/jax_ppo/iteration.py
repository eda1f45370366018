"""What an iteration of PPO does alike, whichever collector feeds it."""

import jax
import jax.numpy as jnp
import numpy as np

from agents.jax_ppo import heads
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import Experience, TrainState, update
from shaping.core.contract import Extras, Metrics, Spec, Streams
from shaping.runtime.bound_shaper import check_finite
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree

FIRST = "An episode's first observation"


def shaper_spec(model: PolicyModel, task_weight: float = 1.0) -> Spec:
    network, offers = model.network, frozenset({"rollouts", "critic", "gradients"})
    spaces = network.observation_space, network.action_space
    return Spec(
        *spaces, network.settings.num_envs, network.settings.gamma, True, offers, task_weight
    )


def keys_of(seed: Array, iteration: Array) -> jax.Array:
    """Return the keys of one collection and of its update. A run stores no random state."""
    return jax.random.split(
        jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], iteration)
    )


def extras_of(
    settings: PPOSettings, experience: Experience, task_reward: Array, task_weight: Array
) -> Extras:
    """Return what a shaper may know of the learner."""
    value, onward = (heads.by_name(settings, x) for x in (experience.value, experience.next_value))
    return Extras(
        value, onward, experience.log_prob, _as_learned(settings, task_reward, task_weight)
    )


def learn(
    model: PolicyModel,
    learner: TrainState,
    experience: Experience,
    streams: Streams,
    task_weight: Array,
    key: jax.Array,
    progress: Array,
    discount: Array | None = None,
) -> tuple[TrainState, Metrics]:
    """Update the learner on the reward ``streams``, of which one is the ``"task"``."""
    settings = model.network.settings
    by_head = rewards_by_head(settings, streams, task_weight)
    learner, losses = update(model, learner, experience, by_head, key, progress, discount)
    total = heads.steering(settings, by_head)
    rewards = {f"reward/{name}": part.mean() for name, part in (streams | {"total": total}).items()}
    return learner, rewards | {f"ppo/{name}": value for name, value in losses.items()}


def rewards_by_head(settings: PPOSettings, streams: Streams, task_weight: Array) -> Array:
    weighted = streams | {"task": _as_learned(settings, streams["task"], task_weight)}
    return heads.rewards(settings, weighted, _as_learned(settings, streams["task"], 1))


def checked_losses(metrics: Metrics, step: int) -> Metrics:
    """Return the metrics of ``learn`` as floats, and stop if one is not finite."""
    numbers = {name: float(value) for name, value in metrics.items()}
    for name in sorted(numbers, key=lambda name: "loss" not in name):
        check_finite(f"The learner's {name}", numbers[name], step)
    return numbers


def read_by_learner(successors: Tree, terminated: Array) -> Tree:
    """Return the floats of ``successors``, with 0 for a terminal state, which no learner reads."""

    def read(x: Array) -> Array:
        ended = terminated.reshape(terminated.shape + (1,) * (x.ndim - terminated.ndim))
        return x.__array_namespace__().where(ended, 0, x) if x.dtype.kind == "f" else ()

    return jax.tree.map(read, successors)


def check_observations(obs: Tree, steps: int, what: str = "The observation") -> None:
    """Stop at a NaN or an infinity in the observations ``[B, ...]`` that follow ``steps``."""
    for path, x in jax.tree.leaves_with_path(obs):
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            env, *entry = np.argwhere(~np.isfinite(x))[0].tolist()
            raise ShapingError(
                f"{what} obs{jax.tree_util.keystr(path)}{entry or ''} is {x[env, *entry]} at step "
                f"{steps + env + 1}, in environment {env}. Nothing was learned from it. Mend the "
                "environment, or wrap it so that its observations are finite."
            )


def _as_learned(settings: PPOSettings, task_reward: Array, task_weight: Array) -> Array:
    limit = settings.task_clip or jnp.inf
    return task_weight * task_reward.clip(-limit, limit)
