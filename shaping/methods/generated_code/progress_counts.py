"""ProgressCounts: a count bonus over the values of a generated progress function."""

import functools
from typing import Annotated, Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from pydantic import Field

from shaping.core.contract import Metrics, Shaper, Spec, State, Transition, static
from shaping.core.features import Source
from shaping.core.traits import Traits
from shaping.memory.hashing import digest
from shaping.memory.tables import OVERFLOWS, Capacity, CountTable
from shaping.methods.generated_code.checks import ProgressCode
from shaping.methods.generated_code.program import LARGEST, MAX_SUBTASKS, Program
from shaping.methods.generated_code.variables import HOW_TO_GET_CODE, Variables, only_observation
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Size

Bins = Annotated[Size, Field(le=10**6)]


class ProgressCountsState(struct.PyTreeNode):
    """The range of each progress value so far, and the visits to each bin."""

    low: jax.Array
    high: jax.Array
    counts: CountTable


class ProgressCounts(Shaper, stored_as="ProgressCounts"):
    r"""ProgressCounts (Sarukkai et al., 2024). The record is ``N``, this visit included.

    .. math:: b = w / \sqrt{N(B(s'))}, \quad B = \sum_i \min(\lfloor u_i K_i \rfloor, K_i - 1)

    :math:`u_i` is where subtask ``i``'s value lies in its range so far, from 0 at its worst to 1.

    Attributes:
        code: Defines ``progress(state)``: each subtask's value, and whether each should rise.
        state: A function from one observation to the variables that the code reads, or the
            ``info`` key of those.
        bins: ``K`` of the last subtask.
        early_bins: ``K`` of the others.
        combine: Whether ``B`` is the sum of the bins, or the tuple, which keeps more states apart.
    """

    name: ClassVar[str] = "progress_counts"

    code: ProgressCode = static(help=HOW_TO_GET_CODE)
    state: Source = static(only_observation, from_task=True)
    weight: Finite = 0.001
    bins: Bins = static(1000)
    early_bins: Bins = static(20)
    combine: Literal["sum", "tuple"] = static("sum")
    capacity: Capacity = static(2**18)

    def features(self) -> Tree:
        program = Program(self.code, "progress")
        encode = functools.partial(_subtasks, program, self.early_bins, self.bins)
        return {"progress": Variables(self.state, encode)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        beyond = jnp.full(MAX_SUBTASKS, LARGEST, jnp.float32)
        return State(ProgressCountsState(beyond, -beyond, CountTable.create(self.capacity)))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        x, sizes = transition.next_features["progress"]
        counted = transition.valid[:, None] & (sizes > 0)
        low = jnp.minimum(state.shared.low, jnp.where(counted, x, jnp.inf).min(axis=0))
        high = jnp.maximum(state.shared.high, jnp.where(counted, x, -jnp.inf).max(axis=0))
        bins = binned(x, sizes, low, high)
        keys = jax.vmap(digest)(bins.sum(axis=1) if self.combine == "sum" else bins)
        counts, visits = state.shared.counts.add(keys, transition.valid)
        return State(ProgressCountsState(low, high, counts)), visits

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * jax.lax.rsqrt(record)

    def traits(self) -> Traits:
        return super().traits().reporting(overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return state.shared.counts.diagnostics()


def binned(x: jax.Array, sizes: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """Return each value's bin, of ``sizes``. A value that has never varied is in the first."""
    u = jnp.where(high > low, (x - low) / (high - low), 0.0)
    return jnp.clip(jnp.floor(u * sizes), 0, jnp.maximum(sizes - 1, 0)).astype(int)


def _subtasks(program: Program, early: int, last: int, state: Any) -> tuple[Any, Any]:
    """Return the values, negated where they should fall, and their numbers of bins, padded."""
    values, rising = program(state)
    x, sizes = np.zeros((2, MAX_SUBTASKS), np.float32)
    x[: len(values)] = np.where(rising, values, np.negative(values))
    sizes[: len(values)] = [*[early] * (len(values) - 1), last]
    return x, sizes
