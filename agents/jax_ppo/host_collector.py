"""Rollouts from host environments: one compiled call of the policy per step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from agents.episodes import Episode
from agents.jax_common.distributions import to_space
from agents.jax_common.env_pool import EnvFactory, LocalPool
from agents.jax_common.finite import check_first, check_step
from agents.jax_ppo.heads import next_values
from agents.jax_ppo.iteration import Rollout
from agents.jax_ppo.model import PolicyModel, Weights, compiled
from agents.jax_ppo.update import Experience
from shaping.core.contract import Transition
from shaping.nn.wide_numbers import without_wrapping
from shaping.runtime.observations import ObsBatch
from shaping.utils.errors import naming_the_step
from shaping.utils.spaces import stack


class Collected(NamedTuple):
    """A rollout, the episodes that ended in it by step and environment, and each step's cell."""

    rollout: Rollout
    episodes: dict[tuple[int, int], Episode]
    cells: np.ndarray


class HostCollector:
    """Runs the policy in a ``share`` of a run's environments. Episodes outlast a rollout."""

    def __init__(self, model: PolicyModel, factory: EnvFactory, share: range) -> None:
        self._network, self._share = model.network, share
        self._read = without_wrapping(model.network.observation_space)
        self._act = compiled(PolicyModel.act, model)
        self._noise = compiled(_noise_of_rollout, model)
        self._pool = LocalPool(factory, len(share), share.start)

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        """``seeds`` are those of all the run's environments."""
        self._view = self._pool.reset([seeds[i] for i in self._share])
        self._first = np.ones(len(self._share), bool)
        self._carry = self._network.blank_carry(len(self._share))
        return self._view

    def close(self) -> None:
        self._pool.close()

    def collect(self, weights: Weights, key: jax.Array, steps_before: int) -> Collected:
        settings, offset = self._network.settings, self._share.start
        weights = jax.device_put(weights)
        noise = np.asarray(self._noise(weights, key))[:, self._share]
        continuing = np.zeros(len(self._share), bool)

        def act(carry: Any, obs: Any, first: Any, t: int = 0) -> list[np.ndarray]:
            return [*map(np.asarray, self._act(weights, carry, self._read(obs), first, noise[t]))]

        check_first(self._view.obs, steps_before, offset)
        rows, views = [], [self._view]
        episodes: dict[tuple[int, int], Episode] = {}
        for t in range(settings.rollout_steps):
            before = self._carry, self._first
            steps = steps_before + t * settings.num_envs
            self._carry, sampled, log_prob, value = act(self._carry, self._view.obs, self._first, t)
            action = to_space(self._network.action_space, sampled)
            with naming_the_step(steps):
                step, ended = self._pool.step(action.tolist() if action.ndim == 1 else [*action])
            check_step(step.successor.obs, step.terminated, step.view.obs, steps, offset)
            final_value = value
            if step.truncated.any():
                final_value = act(self._carry, step.successor.obs, continuing)[-1]
            self._view, self._first = step.view, step.terminated | step.truncated
            rows.append(
                (
                    before,
                    sampled,
                    action,
                    log_prob,
                    value,
                    final_value,
                    step._replace(view=ObsBatch((), ())),
                )
            )
            views.append(step.view)
            episodes |= {(t, offset + i): episode for i, episode in ended.items()}

        (carry, first), sampled, action, log_prob, value, final_value, step = stack(rows)
        seen = stack(views)
        view, after = jax.tree.map(lambda x: x[:-1], seen), jax.tree.map(lambda x: x[1:], seen)
        last_value = act(self._carry, self._view.obs, self._first)[-1]
        following = np.concatenate([value[1:], last_value[None]])
        endings = {"terminated": step.terminated, "truncated": step.truncated}
        next_value = next_values(settings, step.truncated, final_value, following)
        outputs = {"log_prob": log_prob, "value": value, "next_value": next_value}
        experience = Experience(carry, self._read(view.obs), first, sampled, **endings, **outputs)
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
        return Collected(Rollout(experience, transitions, after), episodes, step.cell)


def _noise_of_rollout(model: PolicyModel, weights: Weights, key: jax.Array) -> jax.Array:
    return model.noise(weights, key, model.settings.rollout_steps, model.settings.num_envs)
