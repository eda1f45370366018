"""Bonuses from visit counts."""

from typing import Self

import jax
import jax.numpy as jnp

from shaping.core.contract import Metrics, Shaper, Spec, State, Transition, static
from shaping.core.features import Source
from shaping.core.traits import Traits
from shaping.memory.count_keys import fitted_key, key_feature
from shaping.memory.tables import OVERFLOWS, Capacity, CountTable
from shaping.utils.pytree import Tree


class Counter(Shaper):
    """Counts visits to ``key(s)`` in each episode. The record is ``N(s')``, this visit included.

    Attributes:
        key: A function from one observation to a count key, or the ``info`` key of one. None
            counts the whole observation, text included, with measurements rounded to cells.
        capacity: The slots that the table starts with. It grows as it fills.
    """

    key: Source | None = static(None)
    capacity: Capacity = static(2**13)

    def bind(self, spec: Spec) -> Self:
        return super().bind(spec).replace(key=fitted_key(self.key, spec.observation_space))

    def features(self) -> Tree:
        return super().features() | {"key": key_feature(self.key)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        counts = CountTable.create(self.capacity, spec.num_envs)
        return super().init(key, spec).replace(episodic=counts)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        state = super().reset(state, mask, obs, features)
        return state.replace(episodic=state.episodic.clear(mask).add(features["key"], mask)[0])

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, visits = state.episodic.add(transition.next_features["key"], transition.valid)
        return state.replace(episodic=counts), visits

    def traits(self) -> Traits:
        return super().traits().reporting(overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return state.episodic.diagnostics()


class FirstVisit(Counter, stored_as="FirstVisit"):
    """A bonus for each episode's first visit to a state: :math:`b = [N(s') = 1]`."""

    name = "first_visit"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.where(record == 1, 1.0, 0.0)


class EpisodicCount(Counter, stored_as="EpisodicCount"):
    r"""The count bonus within each episode: :math:`b = 1 / \sqrt{N(s')}`."""

    name = "episodic_count"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jax.lax.rsqrt(record)


class Count(EpisodicCount, stored_as="Count"):
    """The count bonus (Strehl and Littman, 2008), in one table for all episodes."""

    name = "count"

    capacity: Capacity = static(2**20)

    def features(self) -> Tree:
        return {"key": key_feature(self.key, lifelong=True)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(shared=CountTable.create(self.capacity))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return State(state.shared.add(features["key"], mask)[0])

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, visits = state.shared.add(transition.next_features["key"], transition.valid)
        return State(counts), visits

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.diagnostics()
