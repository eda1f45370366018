"""ETD: episodic novelty, measured in the steps that it takes to get from one state to another."""

from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.memory.embeddings import EpisodicMemory
from shaping.methods.exploration.episodic import Episodic
from shaping.methods.exploration.neural import Nets
from shaping.nn.networks import MLP, Embedding, Networks, squared
from shaping.utils.pytree import Tree
from shaping.utils.settings import Size


class TemporalDistance(Networks):
    def setup(self) -> None:
        super().setup()
        self.commonness = MLP(self.hidden[-1:], layer_norm=True)

    @nn.nowrap
    def _embedding(self, normalized: bool = False) -> nn.Module:
        if self.encoder:
            return self.encoder()
        return Embedding(self.space, self.hidden, self.dimension, layer_norm=True)


class ETD(Episodic, stored_as="etd"):
    r"""Episodic novelty through temporal distance (Jiang et al., 2025).

    .. math:: b = \min_i d(s_i, s'), \quad
        d(x, y) = \max_k (u_k(x) - u_k(y))^+ + \lVert v(x) - v(y) \rVert

    The minimum is over the episode so far, and ``u`` and ``v`` are the halves of an embedding. It
    learns, by the logits :math:`c(y) - d(x, y)`, to match each state with one that followed it.

    Attributes:
        continuation: The chance of going one step further to that later state.
        capacity: The latest steps of an episode that are remembered.
    """

    name = "etd"
    compares_steps = True

    continuation: Annotated[float, Field(gt=0, lt=1)] = 0.99
    capacity: Size = static(512)

    def networks(self, *parts: Any) -> Networks:
        return TemporalDistance(*parts)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        return State(episodic=EpisodicMemory.create(spec.num_envs, self.capacity, dimension))

    def restart_memory(self, nets: Nets, memory: Tree, mask: jax.Array, first: jax.Array) -> Tree:
        return memory.restart(first, mask)

    def observe(self, state: State, there: jax.Array, valid: jax.Array) -> tuple[State, jax.Array]:
        memory, rough = state.episodic.add(there, valid)
        distances = quasimetric(memory.items, there[:, None])
        bonus = distances.min(axis=1, where=rough < jnp.inf, initial=jnp.inf)
        return state.replace(episodic=memory), jnp.where(valid, bonus, 0)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        draw, key = jax.random.split(key)
        later = later_steps(rollout.done, self.continuation, draw), jnp.arange(len(rollout.done.T))
        obs, features = jax.tree.map(
            lambda x: jnp.asarray(x)[later], (rollout.next_obs, rollout.next_features)
        )
        return super().update(state, rollout.replace(next_obs=obs, next_features=features), key)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        x, y = nets.phi(step.obs), nets.phi(step.next_obs)
        logits = nets.commonness(y, 1).T - quasimetric(x[:, None], y)
        logits = jnp.where(step.valid[:, None] & step.valid, logits, -1e9)
        by_row, by_column = (nn.log_softmax(logits, axis).diagonal() for axis in (1, 0))
        return -(by_row + by_column) / 2

    def diagnostics(self, state: State) -> Metrics:
        return state.episodic[1].diagnostics()


def quasimetric(x: jax.Array, y: jax.Array) -> jax.Array:
    """Return ``d`` between embeddings, over the last axis."""
    u, v = jnp.split(x - y, [x.shape[-1] // 2], axis=-1)
    return u.max(axis=-1, initial=0) + jnp.sqrt(squared(v) + 1e-8)


def later_steps(done: jax.Array, continuation: float, key: jax.Array) -> jax.Array:
    """For each step ``[T, B]``, draw one of the rest of its episode, with geometric weights."""
    now = jnp.arange(len(done))[:, None]
    last = jax.lax.cummin(jnp.where(done, now, len(done) - 1), reverse=True)
    mass = jax.random.uniform(key, done.shape) * (1 - continuation ** (last - now + 1))
    return jnp.minimum(now + (jnp.log1p(-mass) / jnp.log(continuation)).astype(int), last)
