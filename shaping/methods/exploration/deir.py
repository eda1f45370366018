"""DEIR: episodic novelty that the agent's own trajectory does not explain."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.memory.embeddings import EpisodicMemory
from shaping.methods.exploration.episodic import Episodic
from shaping.methods.exploration.neural import Nets
from shaping.nn.networks import MLP, Networks
from shaping.utils.pytree import Tree
from shaping.utils.settings import Size


class Discriminator(Networks):
    def setup(self) -> None:
        super().setup()
        self.recurrence = nn.GRUCell(self.dimension)
        self.verdict = MLP(self.hidden[-1:])

    def extend(self, history: jax.Array, seen: jax.Array) -> jax.Array:
        """Return the embedding of a trajectory, one observation later."""
        return self.recurrence(history, seen)[0]

    def realness(self, history: jax.Array, action: Tree, seen: jax.Array) -> jax.Array:
        """Return the logit that ``seen`` truly came next."""
        both = jnp.concatenate([history, self.extend(history, seen)], axis=1)
        return self.verdict(self.with_action(both, action), 1)[:, 0]


class DEIR(Episodic, stored_as="DEIR"):
    r"""The discriminative-model bonus (Wan et al., 2023).

    .. math:: b = \min_i \lVert e_i - e_{t+1} \rVert^2 / (\lVert h_{i-1} - h_t \rVert + 10^{-6})

    ``e`` embeds an observation of this episode, and ``h`` the trajectory up to it. Both learn to
    tell a transition from one whose next observation comes from elsewhere in the rollout.

    Attributes:
        capacity: The latest steps of an episode that are remembered.
    """

    name = "deir"
    compares_steps = True

    capacity: Size = static(512)

    def networks(self, *parts: Any) -> Networks:
        return Discriminator(*parts)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        seen, histories = (
            EpisodicMemory.create(spec.num_envs, self.capacity, size)
            for size in (dimension, self.dimension)
        )
        return State(episodic=(seen, histories, jnp.zeros((spec.num_envs, self.dimension))))

    def restart_memory(self, nets: Nets, memory: Tree, mask: jax.Array, first: jax.Array) -> Tree:
        seen, histories, history = memory
        blank = jnp.zeros_like(history)
        history = jnp.where(mask[:, None], nets.extend(blank, first), history)
        return seen.restart(first, mask), histories.restart(blank, mask), history

    def observe(self, state: State, there: jax.Array, valid: jax.Array) -> tuple[State, jax.Array]:
        seen, histories, history = state.episodic
        seen, newness = seen.add(there, valid)
        histories, gap = histories.add(history, valid)
        ratios = jnp.where(newness == jnp.inf, jnp.inf, _ratio(newness, gap))
        i = jnp.argmin(ratios, axis=1, keepdims=True)
        bonus = _ratio(seen.distances(there, i), histories.distances(history, i))[:, 0]
        history = jnp.where(valid[:, None], state.shared.nets.extend(history, there), history)
        return state.replace(episodic=(seen, histories, history)), bonus

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        def follow(history: jax.Array, transition: Transition) -> tuple[jax.Array, jax.Array]:
            nets, step = self.prepare(state, transition)
            onward = (step.valid & ~step.done)[:, None]
            return jnp.where(onward, nets.extend(history, nets.phi(step.obs)), 0.0), history

        start = jnp.zeros((rollout.valid.shape[1], self.dimension))
        _, histories = jax.lax.scan(follow, start, rollout)
        rollout = rollout.replace(features=rollout.features | {"history": histories})
        return super().update(state, rollout, key)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        before = step.features.get("history", jnp.zeros((len(step.valid), self.dimension)))
        history, real = nets.extend(before, nets.phi(step.obs)), nets.phi(step.next_obs)
        fake = jnp.roll(real, 1, axis=0)  # a minibatch is in random order
        is_fake = jnp.roll(step.valid, 1) & (fake != real).any(axis=1)
        believed = nn.log_sigmoid(nets.realness(history, step.action, real))
        doubted = nn.log_sigmoid(-nets.realness(history, step.action, fake))
        return -(believed + jnp.where(is_fake, doubted, 0.0)) / 2

    def diagnostics(self, state: State) -> Metrics:
        return state.episodic[1][0].diagnostics()


def _ratio(newness: jax.Array, gap: jax.Array) -> jax.Array:
    """Both are squared distances: between observations, and between their trajectories."""
    return newness / (jnp.sqrt(gap) + 1e-6)
