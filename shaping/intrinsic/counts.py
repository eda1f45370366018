"""Bonuses from visit counts."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from shaping.contract import Metrics, Shaper, Spec, State, Transition, Tree, static
from shaping.features import Feature, Source, traceable
from shaping.hashing import digest
from shaping.settings import Finite
from shaping.tables import Capacity, CountTable


@traceable
def whole_observation(obs: Any) -> Any:
    return obs


class Counter(Shaper):
    """Counts visits to ``key(s)``. The record is ``N(key(s'))``, this visit included.

    Attributes:
        weight: ``w``.
        key: A function from one observation to what is counted, or the ``info`` key of that.
        episodic: Whether each episode counts alone, or all environments count together for good.
        capacity: Slots in the table: keep it above twice the number of distinct keys.
    """

    weight: Finite = 0.005
    key: Source = static(whole_observation)
    episodic: bool = static(False)
    capacity: Capacity | None = static(None)

    def features(self) -> Tree:
        return {"key": Feature(self.key, digest)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        if self.episodic:
            return State(episodic=CountTable.create(self.capacity or 2**13, spec.num_envs))
        return State(shared=CountTable.create(self.capacity or 2**20))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        if self.episodic:
            state = state.replace(episodic=state.episodic.clear(mask))
        return self._visit(state, features["key"], mask)[0]

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return self._visit(state, transition.next_features["key"], transition.valid)

    def diagnostics(self, state: State) -> Metrics:
        table: CountTable = state.episodic if self.episodic else state.shared
        return table.diagnostics()

    def _visit(self, state: State, keys: jax.Array, mask: jax.Array) -> tuple[State, jax.Array]:
        part = "episodic" if self.episodic else "shared"
        table, visits = getattr(state, part).add(keys, mask)
        return state.replace(**{part: table}), visits


class Count(Counter):
    r"""The count bonus (Strehl and Littman, 2008): :math:`b = w / \sqrt{N(s')}`."""

    name: ClassVar[str] = "count"

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight / jnp.sqrt(record)


class FirstVisit(Counter):
    r"""A bonus for each episode's first visit to a state: :math:`b = w \, [N(s') = 1]`."""

    name: ClassVar[str] = "first_visit"

    episodic: bool = static(True)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.where(record == 1, self.weight, 0.0)
