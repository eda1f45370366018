"""NovelD: a bonus for crossing from the familiar to the new."""

import jax
import jax.numpy as jnp

from shaping.core.contract import State, Transition
from shaping.core.traits import Head
from shaping.methods.exploration.counts import Counter
from shaping.methods.exploration.rnd import RND
from shaping.nn.networks import squared
from shaping.utils.pytree import Tree
from shaping.utils.settings import NonNegative


class NovelD(Counter, RND, stored_as="NovelD"):
    r"""NovelD (Zhang et al., 2021), where ``n`` is the norm of RND's error.

    .. math:: b = \max(n(s') - \alpha \, n(s), 0) \, [N(s') = 1]
    """

    name = "noveld"

    alpha: NonNegative = 0.5

    @property
    def head(self) -> Head | None:
        return None

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        nets, step = self.prepare(state, transition)
        here = jnp.sqrt(squared(nets.distillation_error(step.obs)))
        there = jnp.sqrt(squared(nets.distillation_error(step.next_obs)))
        return jnp.where(record == 1, jnp.maximum(there - self.alpha * here, 0), 0.0)
