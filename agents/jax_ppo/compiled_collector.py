"""Rollouts from compiled environments: one ``scan`` over the policy and the environments."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from agents.episodes import Episode, cell_of, describe_episode
from agents.jax_common.distributions import to_space
from agents.jax_ppo.heads import next_values
from agents.jax_ppo.iteration import Rollout
from agents.jax_ppo.model import PolicyModel, Weights
from agents.jax_ppo.update import Experience
from shaping.core.contract import Transition
from shaping.core.jax_env import JaxEnv
from shaping.runtime.observations import ObsBatch
from shaping.utils.batching import if_any, select
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding


class CollectorState(NamedTuple):
    """The ``B`` episodes in progress."""

    state: Tree  # the environments' state
    view: ObsBatch  # what the policy sees next
    carry: jax.Array  # the policy's recurrent state
    task_return: jax.Array
    length: jax.Array


# After the rollout come, for each step, its episode's statistics so far and its grid cell.
Collected = tuple[CollectorState, Rollout, Episode, jax.Array]


@dataclasses.dataclass(frozen=True)
class CompiledCollector:
    """Runs the policy in a ``checked`` environment. Episodes continue across rollouts."""

    model: PolicyModel
    env: JaxEnv
    encoding: Encoding
    features: Tree  # the shaper's, which are read before an environment restarts

    def reset(self, keys: jax.Array) -> CollectorState:
        """Start an episode for each of ``B`` keys."""
        state = jax.vmap(self.env.reset)(keys)
        obs, features = jax.vmap(self._read_start)(state)
        view, zero = ObsBatch(self.encoding.convert(obs), features), jnp.zeros(len(keys))
        carry = jnp.asarray(self.model.network.blank_carry(len(keys)))
        return CollectorState(state, view, carry, zero, zero.astype(int))

    def collect(self, weights: Weights, running: CollectorState, key: jax.Array) -> Collected:
        settings = self.model.settings
        length, batch = settings.rollout_steps, len(running.length)
        noise = self.model.noise(weights, key, length, batch)
        keys = jax.random.split(jax.random.fold_in(key, 2**31), (length, 2, batch))
        last, (before, acted, transitions, episodes, cells) = jax.lax.scan(
            lambda running, now: self._step(weights, running, *now), running, (noise, keys)
        )
        last_value = self.model.value(weights, last.carry, last.view.obs, last.length == 0)
        sampled, log_prob, value, final_value = acted
        following = _shifted(value, last_value)
        experience = Experience(
            before.carry,
            before.view.obs,
            before.length == 0,
            sampled,
            transitions.terminated,
            transitions.truncated,
            log_prob,
            value,
            next_values(settings, transitions.truncated, final_value, following),
        )
        views = jax.tree.map(_shifted, before.view, last.view)
        return last, Rollout(experience, transitions, views), episodes, cells

    def _step(
        self, weights: Weights, now: CollectorState, noise: jax.Array, keys: jax.Array
    ) -> tuple[CollectorState, Any]:
        carry, sampled, log_prob, value = self.model.act(
            weights, now.carry, now.view.obs, now.length == 0, noise
        )
        action = to_space(self.model.network.action_space, sampled)
        state, outcome, (obs, features), info = jax.vmap(self._advance)(keys[0], now.state, action)
        successor = ObsBatch(self.encoding.convert(obs), features)
        transition = Transition(
            obs=now.view.obs,
            features=now.view.features,
            next_obs=successor.obs,
            next_features=successor.features,
            **outcome,
        )
        task_return = now.task_return + transition.reward
        after = CollectorState(state, successor, carry, task_return, now.length + 1)
        episode = jax.vmap(describe_episode)(after.task_return, after.length, info)

        def restart() -> tuple[CollectorState, jax.Array]:
            final_value = self.model.value(weights, carry, successor.obs, after.length == 0)
            return select(transition.done, self.reset(keys[1]), after), final_value

        onward, final_value = if_any(transition.done, restart, (after, value))
        acted = sampled, log_prob, value, final_value
        cells = jax.vmap(lambda _, info: jnp.asarray(cell_of(info)))(action, info)
        return onward, (now._replace(state=()), acted, transition, episode, cells)

    def _advance(self, key: jax.Array, before: Tree, action: jax.Array) -> Any:
        """Step one environment; return its state, the outcome, what is seen, and the ``info``."""
        state, reward, terminated, truncated = self.env.step(key, before, action)
        outcome: dict[str, Any] = {
            "action": action,
            "reward": reward,
            "terminated": terminated,
            "truncated": truncated,
            "valid": True,
        }
        obs, info = self.env.observe(state)
        seen = {"obs": self.env.observe(before)[0], "next_obs": obs}  # pruned unless it is read
        whole = Transition(**seen, **outcome, features=(), next_features=())
        features = jax.tree.map(
            lambda feature: feature.read(whole if feature.of_transition else obs, info),
            self.features,
        )
        return state, outcome, (obs, features), info

    def _read_start(self, state: Tree) -> tuple[Tree, Tree]:
        obs, info = self.env.observe(state)
        return obs, jax.tree.map(lambda f: f.read(obs, info, starting=True), self.features)


def _shifted(before: jax.Array, last: jax.Array) -> jax.Array:
    """Drop the first step of ``[T, ...]``, and append ``last``."""
    return jnp.concatenate([before[1:], last[None]])
