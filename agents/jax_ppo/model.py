"""A policy and its critic, as pure functions of their weights."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from agents.jax_common.distributions import Categorical, Gaussian
from agents.jax_ppo.heads import discounts
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from shaping.nn import normalizing
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree
from shaping.utils.spaces import leaves, zeros


class Weights(struct.PyTreeNode):
    """All that acting needs.

    Attributes:
        observations: The running ``Moments`` of each standardised part of an observation.
        returns: Those of the returns, which the critic learns standardised, whatever their scale.
    """

    params: Tree
    observations: Tree
    returns: Moments


@dataclasses.dataclass(frozen=True)
class PolicyModel:
    """The network, with the standardisation of its inputs and outputs."""

    network: ActorCritic

    @property
    def settings(self) -> PPOSettings:
        return self.network.settings

    def init(self, key: jax.Array) -> Weights:
        space = self.network.observation_space
        if not jax.tree.leaves(leaves(space)):
            raise ShapingError(
                "The observations hold only text. Wrap the environment so that they hold arrays."
            )
        obs = zeros(space, 1, 1)
        params = self.network.init(key, self.network.blank_carry(1), obs, np.ones((1, 1), bool))
        statistics = normalizing.init_statistics(space, self.settings.normalize_observations)
        return Weights(params, statistics, Moments.create(discounts(self.settings).shape))

    def apply(
        self, weights: Weights, carry: jax.Array, obs: Tree, first: jax.Array
    ) -> tuple[jax.Array, Categorical | Gaussian, jax.Array]:
        """Return the last carry, the distributions and the standardised values ``[T, B, ...]``."""
        obs = normalizing.standardize(obs, weights.observations)
        return self.network.apply(weights.params, carry, obs, first)  # type: ignore[return-value]

    def act(
        self, weights: Weights, carry: jax.Array, obs: Tree, first: jax.Array, noise: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
        """Take one step ``[B]``: return the next carry, action, log-probability and values."""
        after, policy, _ = self._apply_once(weights, carry, obs, first)
        action = policy.sample(noise)
        return after, action, policy.log_prob(action), self.value(weights, carry, obs, first)

    def value(self, weights: Weights, carry: jax.Array, obs: Tree, first: jax.Array) -> jax.Array:
        """Return the critic's values ``[B, heads]``, in units of reward."""
        standardized: jax.Array = self._apply_once(weights, carry, obs, first)[-1]
        return weights.returns.mean + weights.returns.std * standardized

    def noise(self, weights: Weights, key: jax.Array, steps: int, batch: int) -> jax.Array:
        """Draw the randomness of ``steps`` calls of ``act`` at once, which is much cheaper."""
        obs = zeros(self.network.observation_space, batch)
        carry, first = jnp.asarray(self.network.blank_carry(batch)), jnp.ones(batch, bool)
        policy = self._apply_once(weights, carry, obs, first)[1]
        return jax.vmap(policy.noise)(jax.random.split(key, steps))

    def observe(self, weights: Weights, obs: Tree) -> Weights:
        """Add observations ``[T, B]`` to the statistics."""
        return weights.replace(observations=normalizing.observe(obs, weights.observations))

    def _apply_once(self, weights: Weights, carry: jax.Array, obs: Tree, first: jax.Array) -> Any:
        obs, first = jax.tree.map(lambda x: jnp.asarray(x)[None], (obs, first))
        carry, policy, value = self.apply(weights, carry, obs, first)
        return carry, *jax.tree.map(lambda x: x[0], (policy, value))


def compiled(
    function: Callable[..., Any], model: PolicyModel, *fixed: Any, **options: int
) -> Callable[..., Any]:
    """Jit ``function(model, *fixed, ...)``, once for all seeds and trials with equal models.

    ``options`` are XLA's. A function that has any cannot be called inside another program.
    """
    parts = model.network.observation_space, model.network.action_space, model.settings, fixed
    return _compiled(function, _Arguments(cloudpickle.dumps(parts), (model, *fixed)), **options)


@dataclasses.dataclass(frozen=True)
class _Arguments:
    """Spaces have no hash, and are equal when merely close, so their pickles are compared."""

    pickled: bytes
    values: tuple[Any, ...] = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _compiled(
    function: Callable[..., Any], arguments: _Arguments, **options: int
) -> Callable[..., Any]:
    return jax.jit(functools.partial(function, *arguments.values), compiler_options=options or None)
