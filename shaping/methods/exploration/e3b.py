"""E3B: episodic counts, generalised to embeddings."""

import jax
import jax.numpy as jnp

from shaping.core.contract import Spec, State
from shaping.memory.embeddings import require_room
from shaping.methods.exploration.episodic import Episodic
from shaping.methods.exploration.neural import Nets
from shaping.utils.batching import if_any
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive


class E3B(Episodic, stored_as="E3B"):
    r"""The elliptical episodic bonus (Henaff et al., 2022).

    .. math:: b = \phi(s')^T M \phi(s'), \quad M = (\lambda I + \textstyle\sum \phi \phi^T)^{-1}

    The sum is over the episode so far, the memory is ``M``, and :math:`\lambda` is ``ridge``.
    """

    name = "e3b"

    ridge: Positive = 10.0

    def init_memory(self, spec: Spec, dimension: int) -> State:
        shape = spec.num_envs, dimension, dimension
        require_room("E3B's matrices", shape, "its dimension")
        return State(episodic=jnp.zeros(shape))

    def restart_memory(self, nets: Nets, memory: Tree, mask: jax.Array, first: jax.Array) -> Tree:
        def restart() -> jax.Array:
            inverse = jnp.where(mask[:, None, None], jnp.eye(first.shape[1]) / self.ridge, memory)
            return _include(inverse, first, mask)[0]

        return if_any(mask, restart, memory)

    def observe(self, state: State, there: jax.Array, valid: jax.Array) -> tuple[State, jax.Array]:
        inverse, bonus = _include(state.episodic, there, valid)
        return state.replace(episodic=inverse), bonus


def _include(inverse: jax.Array, phi: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return ``M`` with ``phi`` in its sum where ``mask`` (Sherman and Morrison), and ``b``."""
    u = jnp.einsum("bij,bj->bi", inverse, phi, precision="highest")
    bonus = (phi * u).sum(axis=1)
    # Once rounding has made a bonus negative, a further step in that direction would diverge.
    gain = jnp.where(mask & (bonus > 0), 1 / (1 + jnp.abs(bonus)), 0.0)
    # Scaling u by a root would do, but XLA would take that root again for each entry of M.
    return inverse - gain[:, None, None] * (u[:, :, None] * u[:, None]), jnp.maximum(bonus, 0)
