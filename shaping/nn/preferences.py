"""Learning a score from labels or comparisons, by one network or an ensemble."""

from collections.abc import Callable
from typing import Annotated, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from pydantic import Field

from shaping.core.contract import static
from shaping.nn.optimize import minimize
from shaping.utils.moments import Moments
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Size

Members = Annotated[Size, Field(le=64)]


def bradley_terry_loss(first: jax.Array, second: jax.Array, preference: jax.Array) -> jax.Array:
    r"""Cross-entropy of :math:`P(\text{first wins}) = \sigma(s_1 - s_2)`, for each pair.

    ``preference`` is 1 if the first won, 0 if the second did, and 0.5 for a tie.
    """
    return optax.sigmoid_binary_cross_entropy(first - second, preference)


def preference_by(first: Array, second: Array) -> Array:
    """Return the preference for the higher value."""
    return 0.5 * (first > second) + 0.5 * (first >= second)


class Scorer(struct.PyTreeNode):
    """An ensemble of ``M`` networks from inputs ``[N, ...]`` to scores ``[N]``.

    Attributes:
        trained: Whether it has seen a label. Until then its scores are noise, so they count as 0.
        moments: Of each member's scores, which have no fixed zero.
        key: The bits of the key that resamples the members' data.
    """

    params: Tree
    optimizer: Tree
    trained: jax.Array
    moments: Moments
    key: jax.Array
    network: nn.Module = static()

    @classmethod
    def create(cls, network: nn.Module, key: jax.Array, inputs: Array, members: int = 1) -> Self:
        keys = jax.random.split(key, members + 1)
        params = jax.vmap(network.init, (0, None))(keys[1:], inputs)
        optimizer, moments = jax.vmap(_adam(1.0).init)(params), Moments.create((members,))
        bits = jax.random.key_data(keys[0])
        return cls(params, optimizer, jnp.array(False), moments, bits, network)

    def scores(self, inputs: Array) -> jax.Array:
        """Return each member's scores, ``[N, M]``."""
        return jnp.asarray(jax.vmap(self.network.apply, (0, None), 1)(self.params, inputs))

    @jax.jit
    def all_scores(self, inputs: Array) -> jax.Array:
        """Return ``scores`` for any number of inputs, in bounded memory."""
        return jax.lax.map(lambda row: self.scores(row[None])[0], inputs, batch_size=256)

    def standardized(self, scores: jax.Array) -> jax.Array:
        """Return the mean of the members' standard scores, ``[N]``."""
        return jnp.where(self.trained, self.moments.standardize(scores).mean(axis=1), 0.0)

    def standard_score_above(self, threshold: Array, inputs: Array) -> jax.Array:
        z = self.standardized(self.scores(inputs))
        return jnp.where(z > threshold, z, 0.0)

    @jax.jit(static_argnums=1)
    def fit(
        self, loss: Callable[..., jax.Array], learning_rate: float, inputs: Array, targets: Tree
    ) -> tuple[Self, jax.Array]:
        """Take a step on ``loss(scores, targets)`` for each batch; return the losses too.

        In an ensemble, each member counts each example a Poisson number of times: the bootstrap.
        """
        members = len(self.moments.mean)

        def resampled(params: Tree, batch: Tree) -> jax.Array:
            inputs, targets, key = batch
            each = loss(self.network.apply(params, inputs), targets)
            return (each * (jax.random.poisson(key, 1, each.shape) if members > 1 else 1)).mean()

        def train(member: Tree, key: jax.Array) -> tuple[Tree, jax.Array]:
            batches = inputs, targets, jax.random.split(key, len(inputs))
            return minimize(resampled, _adam(learning_rate), member, batches)

        keys = jax.random.split(jax.random.wrap_key_data(self.key), members + 1)
        (params, optimizer), losses = jax.vmap(train)((self.params, self.optimizer), keys[1:])
        fitted = self.replace(params=params, optimizer=optimizer, trained=jnp.array(True))
        return fitted.replace(key=jax.random.key_data(keys[0])), losses.mean(axis=0)


def _adam(learning_rate: float) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(10.0), optax.adam(learning_rate))
