"""The base of the bonuses that compare an embedding with those of its episode so far."""

import jax
import jax.numpy as jnp

from shaping.core.contract import Spec, State, Transition
from shaping.methods.exploration.neural import Controllable, Nets
from shaping.utils.batching import if_any
from shaping.utils.pytree import Tree


class Episodic(Controllable):
    """The record is the bonus. The episodic state is a mask of starting episodes, and the memory.

    A first observation is embedded at the first step, not at the reset. Depending on the wrapper,
    an update comes before or after a reset, and that must not change any reward.
    """

    def restart_memory(self, nets: Nets, memory: Tree, mask: jax.Array, first: jax.Array) -> Tree:
        """Where ``mask``, clear the episodic memory, and add the embedding ``first``."""
        raise NotImplementedError

    def observe(self, state: State, there: jax.Array, valid: jax.Array) -> tuple[State, jax.Array]:
        """Add ``there`` to the memory, which is ``state.episodic``, and return its bonus."""
        raise NotImplementedError

    def init(self, key: jax.Array, spec: Spec) -> State:
        state = super().init(key, spec)
        return state.replace(episodic=(jnp.ones(spec.num_envs, bool), state.episodic))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        starting, memory = state.episodic
        return super().reset(state, mask, obs, features).replace(episodic=(starting | mask, memory))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        (starting, memory), (nets, step) = state.episodic, self.prepare(state, transition)
        there, starts = self.embed(nets, step.next_obs), starting & step.valid
        first = if_any(starts, lambda: self.embed(state.shared.nets, step.obs), there)
        memory = self.restart_memory(nets, memory, starts, first)
        state, bonus = self.observe(state.replace(episodic=memory), there, step.valid)
        return state.replace(episodic=(starting & ~starts, state.episodic)), bonus

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.asarray(record)
