"""Bonuses from the nearest neighbours of a random, frozen embedding."""

from typing import Annotated

import jax
import jax.numpy as jnp
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.memory.embeddings import LifelongMemory
from shaping.methods.exploration.neural import Neural, with_shared
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive, Size


class Neighbours(Neural):
    """Keeps a lifelong store of embeddings. The record is the step's number in it.

    Attributes:
        k: ``d`` is the distance to the ``k``-th nearest other entry, or 0 while there are fewer.
        capacity: The entries that are kept. A step's time grows with it.
        stride: One step in ``stride`` is stored, so that the store reaches further back.
    """

    k: Size = static(5)
    capacity: Size = static(1024)
    stride: Annotated[Size, Field(le=2**20)] = static(16)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        if self.k >= self.capacity:
            raise ShapingError(f"Set {self.name}'s capacity above its k, which is {self.k}.")
        return State(LifelongMemory.create(spec.num_envs, self.capacity, dimension))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        there = self.embed_next(state, transition)
        store, ids = state.shared.memory.add(there, transition.valid, self.stride)
        return with_shared(state, memory=store), ids

    def distance(self, state: State, transition: Transition, ids: jax.Array) -> jax.Array:
        store: LifelongMemory = state.shared.memory
        return store.nearest(self.embed_next(state, transition), ids, self.k)[:, -1]

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.memory.diagnostics()


class RE3(Neighbours, stored_as="RE3"):
    r"""State entropy with random encoders (Seo et al., 2021): :math:`b = \log(1 + d)`."""

    name = "re3"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.log1p(self.distance(state, transition, record))


class RISE(Neighbours, stored_as="RISE"):
    r"""Rényi state entropy (Yuan et al., 2022): :math:`b = d^{1 - \alpha}`."""

    name = "rise"

    alpha: Annotated[float, Field(ge=0, lt=1)] = 0.5

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.distance(state, transition, record) ** (1 - self.alpha)


class REVD(RISE, stored_as="REVD"):
    r"""Episodic visitation discrepancy (Yuan et al., 2022), which is the record.

    .. math:: b = L \, (p / (d + \epsilon))^{1 - \alpha}

    ``d`` is measured in the newer half of the store, and ``p`` in the older. ``L`` is the mean
    distance to the nearest entry in the newer half, over as many steps as that half spans.
    Where observations repeat, ``d`` is 0, and a small ``epsilon`` would pay most for repeating.
    """

    name = "revd"

    stride: Annotated[Size, Field(le=2**20)] = static(8)
    epsilon: Positive = 1.0

    def init_memory(self, spec: Spec, dimension: int) -> State:
        if self.k >= self.capacity // 2:
            raise ShapingError(f"Set revd's capacity to {2 * self.k + 2} or more, or lower its k.")
        return State((super().init_memory(spec, dimension).shared, Moments.create()))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        (store, spacing), there = state.shared.memory, self.embed_next(state, transition)
        store, ids = store.add(there, transition.valid, self.stride)
        newer = store.ages < self.capacity // 2
        d = store.nearest(there, ids, self.k, newer)
        p = store.nearest(there, ids, self.k, ~newer)
        past = jnp.maximum(self.capacity // 2 * self.stride - transition.valid.sum(), 0)
        spacing = spacing.update(d[:, 0], transition.valid, past)
        bonus = spacing.mean * (p[:, -1] / (d[:, -1] + self.epsilon)) ** (1 - self.alpha)
        return with_shared(state, memory=(store, spacing)), bonus

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.asarray(record)

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.memory[0].diagnostics()
