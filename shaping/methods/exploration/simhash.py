"""SimHash: counts where observations never repeat."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium import Space

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.traits import Traits
from shaping.core.upgrades import Addition
from shaping.memory.hashing import digest
from shaping.memory.slowness import favouring_slow_entries
from shaping.memory.tables import OVERFLOWS, Capacity, CountTable
from shaping.methods.exploration.neural import Nets, NetworkState, Neural, with_shared
from shaping.nn.networks import Networks
from shaping.nn.optimize import as_batch
from shaping.utils.batching import if_any
from shaping.utils.moments import Moments, is_present, mean_square, or_zero, present_in
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves

# Cell widths, in standard deviations. Measurements must share cells to be counted twice. Symbols
# and pixels repeat exactly, and wide cells would only hide a small difference among many.
WIDTH, WIDTH_FOR_WHOLE_NUMBERS = 2.5, 1.0
MANY_DIRECTIONS = 10  # in which measurements must vary, for their cells to have the full width
NO_SPREAD = 1e-15  # stands in for the spread of an entry that has not varied yet


class Projection(Networks):
    def setup(self) -> None:
        super().setup()
        self.project = nn.Dense(self.dimension, False, kernel_init=nn.initializers.normal(1.0))


class Grid(Addition):
    """Whether codes are cells. A table of format 1 counts signs about the running mean."""

    used: jax.Array


class SimHash(Neural, stored_as="SimHash"):
    r"""Counts of hashed observations (Tang et al., 2017), in the cells of Datar et al. (2004).

    .. math:: b = 1 / \sqrt{N(\lfloor A \, \text{asinh}((s' - s_0) / \sigma) / w + c \rfloor)}

    ``A`` is a fixed Gaussian matrix of ``dimension`` rows, ``c`` staggers them, and :math:`s_0` is
    the first observation. Each entry's :math:`\sigma`, and ``w``, come from the first rollout in
    which there is a spread to measure. They never change again, so a code keeps its meaning, and
    the ``asinh`` widens the cells that lie far out. Noise, clocks and entries that change quickly
    get a large :math:`\sigma`. The record is ``N``.

    Attributes:
        capacity: The slots that the table starts with.
    """

    name = "simhash"

    capacity: Capacity = static(2**20)

    def networks(self, *parts: Any) -> Networks:
        return Projection(*parts)

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return nets.project(nets.raw(obs))

    def init_memory(self, spec: Spec, dimension: int) -> State:
        counts, projections = CountTable.create(self.capacity), Moments.create((dimension,))
        return State((counts, projections, Grid(jnp.array(True))))

    def read(self, model: NetworkState, obs: Tree, features: Tree) -> Tree:
        compressed = jax.tree.map(_compressed, self.inputs(model, obs, features), model.statistics)
        standardized = super().read(model, obs, features)
        return optax.tree.where(model.memory[2].used, compressed, standardized)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        state = super().reset(state, mask, obs, features)
        model: NetworkState = state.shared
        counts, projections, grid = model.memory
        fresh = grid.used & (projections.count == 0) & mask.any()

        def at_first_observation() -> Tree:
            row = jnp.argmax(mask)
            first = jax.tree.map(lambda x: jnp.asarray(x)[row, None], (obs, features))
            statistics = jax.tree.map(_centred_on, self.inputs(model, *first), model.statistics)
            inputs = self.read(model.replace(statistics=statistics), *first)
            projected = self.embed(model.nets, inputs)
            return optax.tree.where(fresh, (statistics, _centred_on(projected, projections)), old)

        old = model.statistics, projections
        statistics, projections = if_any(fresh, at_first_observation, old)
        return with_shared(state, statistics=statistics, memory=(counts, projections, grid))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, projections, grid = state.shared.memory
        codes = _codes(self.embed_next(state, transition), projections, state.shared)
        counts, visits = counts.add(jax.vmap(digest)(codes), transition.valid)
        return with_shared(state, memory=(counts, projections, grid)), visits

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jax.lax.rsqrt(record)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        model: NetworkState = state.shared
        counts, projections, grid = model.memory
        steps, space = as_batch(rollout), model.networks.space
        counted = _codes(self.embed_next(state, steps), projections, model)

        inputs = self.inputs(model, steps.next_obs, steps.next_features)
        fixed = jax.tree.map(lambda x, m: _with_spread(x, m, steps.valid), inputs, model.statistics)
        before = self.inputs(model, steps.obs, steps.features)
        fixed = favouring_slow_entries(space, model.statistics, fixed, before, inputs, steps.valid)
        running = super().update(state, rollout, key)[0].shared.statistics
        state = with_shared(state, statistics=optax.tree.where(grid.used, fixed, running))

        projected = self.embed_next(state, steps)
        fixed = _with_common_spread(projected, projections, steps.valid, space)
        projections = optax.tree.where(grid.used, fixed, projections.update(projected, steps.valid))

        # The steps that first showed a spread were counted without it, so count them again.
        codes = _codes(projected, projections, model)
        moved = grid.used & steps.valid & (codes != counted).any(axis=1)
        counts, _ = counts.add(jax.vmap(digest)(codes), moved)
        return with_shared(state, memory=(counts, projections, grid)), {}

    def traits(self) -> Traits:
        return super().traits().reporting(overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.memory[0].diagnostics()


def _compressed(x: jax.Array, moments: Moments | None) -> jax.Array:
    if moments is None:
        return jnp.asarray(or_zero(x))
    unit = jnp.where(moments.variance > 0, jnp.sqrt(moments.variance), NO_SPREAD)
    return jnp.where(is_present(x), jnp.arcsinh((x - moments.mean) / unit), 0)


def _codes(projected: jax.Array, projections: Moments, model: NetworkState) -> jax.Array:
    """Return the integer cell of each projection, ``[N, dimension]``."""
    grid = model.memory[2]
    width = WIDTH if _holds_floats(model.networks.space) else WIDTH_FOR_WHOLE_NUMBERS
    spread = jnp.where(projections.variance > 0, jnp.sqrt(projections.variance), 1)
    stagger = (np.arange(projected.shape[1]) + 0.5) / projected.shape[1]
    cells = jnp.floor((projected - projections.mean) / (width * spread) + stagger)
    return jnp.where(grid.used, cells, projected > projections.mean).astype(jnp.int32)


def _centred_on(first: jax.Array, moments: Moments | None) -> Moments | None:
    """Centre on a batch of one, with no spread yet."""
    if moments is None:
        return None
    mean = jnp.where(is_present(first[0]), first[0], moments.mean)
    return Moments(mean, jnp.zeros_like(moments.variance), jnp.ones_like(moments.count))


def _with_spread(batch: jax.Array, moments: Moments | None, valid: jax.Array) -> Moments | None:
    """Measure on ``batch`` the spread of each entry that has none yet."""
    if moments is None:
        return None
    spread = mean_square(batch - moments.mean, present_in(batch, valid))
    return moments.replace(variance=jnp.where(moments.variance > 0, moments.variance, spread))


def _with_common_spread(
    projected: jax.Array, projections: Moments, valid: jax.Array, space: Space[Any]
) -> Moments:
    """Likewise measure one spread for all projections, unless it is only rounding error.

    Measurements that vary in few directions get a smaller one, since they can afford finer cells.
    """
    offsets, present = projected - projections.mean, present_in(projected, valid)
    spread = mean_square(offsets, present).mean()
    is_new = (projections.variance == 0) & (spread > 1e-10 * jnp.mean(projections.mean**2))
    if _holds_floats(space):
        units = jnp.where(present, offsets, 0) / jnp.sqrt(spread * valid.sum() * offsets.shape[1])
        directions = 1 / jnp.sum((units.T @ units) ** 2)  # the participation ratio
        spread *= jnp.minimum(directions / MANY_DIRECTIONS, 1) ** 2
    return projections.replace(variance=jnp.where(is_new, spread, projections.variance))


def _holds_floats(space: Space[Any]) -> bool:
    return any(part.dtype.kind == "f" for part in jax.tree.leaves(leaves(space)))
