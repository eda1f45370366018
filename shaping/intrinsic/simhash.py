"""SimHash: counts where observations never repeat."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from shaping.contract import Metrics, Spec, State, Transition, Tree, static
from shaping.hashing import digest
from shaping.intrinsic.networks import Networks
from shaping.intrinsic.neural import Nets, Neural, with_memory
from shaping.moments import Moments
from shaping.tables import Capacity, CountTable


class Projection(Networks):
    def setup(self) -> None:
        super().setup()
        self.project = nn.Dense(self.dimension, False, kernel_init=nn.initializers.normal(1.0))


class SimHash(Neural):
    r"""SimHash (Tang et al., 2017): :math:`b = 1 / \sqrt{N(\text{sign}(A (s' - \bar s)))}`.

    ``A`` is a fixed Gaussian matrix of ``dimension`` rows, and :math:`\bar s` the running mean.
    The record is ``N``.

    Attributes:
        capacity: Slots in the table: keep it above twice the number of distinct codes.
    """

    name: ClassVar[str] = "simhash"

    capacity: Capacity = static(2**20)

    def networks(self, *parts: Any) -> Networks:
        return Projection(*parts)

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return jnp.asarray(nets.project(nets.random(obs) if nets.encoder else nets.flat(obs)))

    def init_memory(self, spec: Spec, dimension: int) -> State:
        return State((CountTable.create(self.capacity), Moments.create((dimension,))))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, centre = state.shared.memory
        projected = self.embed_next(state, transition)
        codes = jax.vmap(digest)(projected > centre.mean)
        counts, visits = counts.add(codes, transition.valid)
        return with_memory(state, (counts, centre)), visits

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jax.lax.rsqrt(record)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, _ = super().update(state, rollout, key)
        counts, centre = state.shared.memory
        steps = jax.tree.map(lambda x: jax.lax.collapse(jnp.asarray(x), 0, 2), rollout)
        centre = centre.update(self.embed_next(state, steps), steps.valid)
        return with_memory(state, (counts, centre)), {}

    def diagnostics(self, state: State) -> Metrics:
        counts: CountTable = state.shared.memory[0]
        return counts.diagnostics()
