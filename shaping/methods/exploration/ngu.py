"""Never Give Up's two bonuses."""

import jax
import jax.numpy as jnp

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.memory.embeddings import EpisodicMemory
from shaping.methods.exploration.episodic import Episodic
from shaping.methods.exploration.neural import Nets, with_shared
from shaping.methods.exploration.rnd import novelty
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive, Size


class PseudoCounts(Episodic, stored_as="PseudoCounts"):
    r"""The episodic bonus of Badia et al. (2020).

    .. math:: b = 1 / (\sqrt{\textstyle\sum \epsilon / (d + \epsilon)} + 0.001)

    The sum is over the ``k`` nearest embeddings of this episode. ``d`` is the squared distance in
    units of its running mean, minus 0.008 and clipped at 0. If the divisor exceeds 8, ``b`` is 0.

    Attributes:
        capacity: The latest steps of an episode that are remembered.
    """

    name = "pseudo_counts"

    k: Size = static(10)
    epsilon: Positive = 1e-4
    capacity: Size = static(512)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        episodes = EpisodicMemory.create(spec.num_envs, max(self.capacity, self.k), dimension)
        return State({"distances": Moments.create()}, episodes)

    def restart_memory(self, nets: Nets, memory: Tree, mask: jax.Array, first: jax.Array) -> Tree:
        return memory.restart(first, mask)

    def observe(self, state: State, there: jax.Array, valid: jax.Array) -> tuple[State, jax.Array]:
        episodes, rough = state.episodic.add(there, valid)
        closeness, slots = jax.lax.top_k(-rough, self.k)
        found = closeness != -jnp.inf
        nearest = jnp.where(found, episodes.distances(there, slots), jnp.inf)
        moments = state.shared.memory["distances"].update(
            jnp.where(found, nearest, 0).ravel(), (found & valid[:, None]).ravel(), 10**5
        )
        d = jnp.maximum(nearest / (moments.mean + 1e-8) - 0.008, 0)
        divisor = jnp.sqrt((self.epsilon / (d + self.epsilon)).sum(axis=1)) + 0.001
        state = with_shared(state, memory=state.shared.memory | {"distances": moments})
        return state.replace(episodic=episodes), found[:, 0] * (divisor <= 8) / divisor

    def diagnostics(self, state: State) -> Metrics:
        return state.episodic[1].diagnostics()


class NGU(PseudoCounts, stored_as="NGU"):
    r"""The episodic bonus, raised where RND's error ``e`` is above its running mean.

    .. math:: b = b_\text{episodic} \, \text{clip}(1 + (e - \bar e) / \sigma_e, 1, 5)
    """

    name = "ngu"

    def init_memory(self, spec: Spec, dimension: int) -> State:
        memory = super().init_memory(spec, dimension)
        return memory.replace(shared=memory.shared | {"errors": Moments.create()})

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        state, record = super().remember(state, transition)
        error = novelty(*self.prepare(state, transition))
        errors = state.shared.memory["errors"].update(error, transition.valid, 10**4)
        return with_shared(state, memory=state.shared.memory | {"errors": errors}), record

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        error = novelty(*self.prepare(state, transition))
        return jnp.clip(1 + state.shared.memory["errors"].standardize(error), 1, 5) * record

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        return super().loss(nets, step, key) + novelty(nets, step)
