"""E3B: episodic counts, carried over to embeddings."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from shaping.batching import anywhere
from shaping.contract import Spec, State, Transition, Tree
from shaping.intrinsic.memories import require_room
from shaping.intrinsic.neural import Controllable
from shaping.settings import Positive


class E3B(Controllable):
    r"""The elliptical episodic bonus (Henaff et al., 2022), which is the record.

    .. math:: b = \phi(s')^T M \phi(s'), \quad M = (\lambda I + \textstyle\sum \phi \phi^T)^{-1}

    The sum is over the episode so far, and the episodic state is ``M``.

    Attributes:
        ridge: :math:`\lambda`.
    """

    name: ClassVar[str] = "e3b"

    ridge: Positive = 10.0

    def init_memory(self, spec: Spec, dimension: int) -> State:
        shape = spec.num_envs, dimension, dimension
        require_room("E3B's matrices", shape, "its dimension")
        return State(episodic=jnp.zeros(shape))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        first = self.embed_first(state, mask, obs, features)

        def restart(inverse: jax.Array) -> jax.Array:
            blank = jnp.eye(first.shape[1]) / self.ridge
            return _absorb(jnp.where(mask[:, None, None], blank, inverse), first, mask)[0]

        inverse = jax.lax.cond(anywhere(mask), restart, lambda same: same, state.episodic)
        return state.replace(episodic=inverse)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        there = self.embed_next(state, transition)
        inverse, bonus = _absorb(state.episodic, there, transition.valid)
        return state.replace(episodic=inverse), bonus

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return jnp.asarray(record)


def _absorb(inverse: jax.Array, phi: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return ``M`` with ``phi`` in its sum where ``mask`` (Sherman and Morrison), and ``b``."""
    u = jnp.einsum("bij,bj->bi", inverse, phi, precision="highest")
    bonus = (phi * u).sum(axis=1)
    # Once rounding has made a bonus negative, a further step in that direction would diverge.
    v = jnp.where(mask & (bonus > 0), jax.lax.rsqrt(1 + jnp.abs(bonus)), 0.0)[:, None] * u
    return inverse - v[:, :, None] * v[:, None], jnp.maximum(bonus, 0)
