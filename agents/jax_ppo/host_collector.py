"""Rollouts from host environments: one compiled call a step, and nothing else."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from agents.episodes import Episode
from agents.jax_common.distributions import to_space
from agents.jax_common.env_pool import LocalPool, PoolStep, WorkerPool
from agents.jax_ppo.heads import next_values
from agents.jax_ppo.iteration import FIRST, check_observations, read_by_learner
from agents.jax_ppo.model import PolicyModel, Weights
from agents.jax_ppo.sharing import compiled
from agents.jax_ppo.update import Experience
from shaping.core.contract import Transition
from shaping.nn.wide_numbers import without_wrapping
from shaping.runtime.observations import ObsBatch
from shaping.utils.errors import naming_the_step
from shaping.utils.spaces import stack


class Rollout(NamedTuple):
    """The same ``[T, B]`` steps for the learner and for the shaper.

    Attributes:
        views: What the policy saw after each step.
        episodes: Those that ended.
        cells: Where on its grid each step arrived.
    """

    experience: Experience
    transitions: Transition
    views: ObsBatch
    episodes: list[Episode]
    cells: np.ndarray


class HostCollector:
    """Plays a pool of environments. Episodes run on from one rollout to the next."""

    def __init__(self, model: PolicyModel, pool: LocalPool | WorkerPool) -> None:
        self._network, self._pool = model.network, pool
        self._read = without_wrapping(model.network.observation_space)
        self._act = compiled(PolicyModel.act, model)
        self._noise = compiled(_noise_of_rollout, model)

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        self._view = self._pool.reset(seeds)
        self._first = np.ones(len(seeds), bool)
        self._carry = self._network.blank_carry(len(seeds))
        return self._view

    def collect(self, weights: Weights, key: jax.Array, steps_before: int) -> Rollout:
        length, batch = self._network.settings.rollout_steps, len(self._first)
        noise = np.asarray(self._noise(weights, key))
        continuing = np.zeros(batch, bool)

        def act(carry: Any, obs: Any, first: Any, t: int = 0) -> list[np.ndarray]:
            return [
                np.asarray(x) for x in self._act(weights, carry, self._read(obs), first, noise[t])
            ]

        check_observations(self._view.obs, steps_before, FIRST)
        rows, episodes = [], []
        for t in range(length):
            before = self._carry, self._view, self._first
            self._carry, sampled, log_prob, value = act(self._carry, self._view.obs, self._first, t)
            action = to_space(self._network.action_space, sampled)
            with naming_the_step(steps_before + t * batch):
                step, ended = self._pool.step(action.tolist() if action.ndim == 1 else [*action])
            _check(step, steps_before + t * batch)
            final_value = value
            if step.truncated.any():
                final_value = act(self._carry, step.successor.obs, continuing)[-1]
            self._view, self._first = step.view, step.terminated | step.truncated
            rows.append((before, sampled, action, log_prob, value, final_value, step))
            episodes += ended

        (carry, view, first), sampled, action, log_prob, value, final_value, step = stack(rows)
        last_value = act(self._carry, self._view.obs, self._first)[-1]
        following = np.concatenate([value[1:], last_value[None]])
        endings = {"terminated": step.terminated, "truncated": step.truncated}
        next_value = next_values(self._network.settings, step.truncated, final_value, following)
        judged = {"log_prob": log_prob, "value": value, "next_value": next_value}
        experience = Experience(carry, self._read(view.obs), first, sampled, **endings, **judged)
        transitions = Transition(
            obs=view.obs,
            features=view.features,
            action=action,
            reward=step.reward,
            next_obs=step.successor.obs,
            next_features=step.successor.features,
            valid=np.ones_like(first),
            **endings,
        )
        return Rollout(experience, transitions, step.view, episodes, step.cell)


def _noise_of_rollout(model: PolicyModel, weights: Weights, key: jax.Array) -> jax.Array:
    settings = model.network.settings
    return model.noise(weights, key, settings.rollout_steps, settings.num_envs)


def _check(step: PoolStep, steps: int) -> None:
    """Refuse an observation that is not finite before the policy acts on it."""
    if step.view is step.successor:
        return check_observations(step.view.obs, steps)
    check_observations(read_by_learner(step.successor.obs, step.terminated), steps)
    return check_observations(step.view.obs, steps, FIRST)
