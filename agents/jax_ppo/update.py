"""PPO's advantages, loss and gradient steps."""

import math

import jax
import jax.numpy as jnp
import optax
from flax import struct

from agents.jax_common.distributions import Categorical, Gaussian
from agents.jax_ppo import heads
from agents.jax_ppo.model import PolicyModel, Weights
from agents.jax_ppo.settings import PPOSettings
from shaping.core.contract import Metrics
from shaping.utils.pytree import Array, Tree

RETURN_HORIZON = 20  # rollouts that the critic's statistics remember
MOST_LOG_STD = 3.0  # twenty times the half width of the actions' box
_TINY = 1e-30  # keeps square roots differentiable at zero, for the bi-level methods


class Experience(struct.PyTreeNode):
    """A rollout as the policy update reads it, ``[T, B, ...]``.

    Attributes:
        carry: The recurrent state before each step.
        first: Whether ``obs`` starts an episode.
        action: As sampled, before conversion to the action space.
        value: ``[T, B, heads]``.
        next_value: For an episodic head, that of the true successor even at a truncation.
    """

    carry: jax.Array
    obs: Tree
    first: jax.Array
    action: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    log_prob: jax.Array
    value: jax.Array
    next_value: jax.Array


class TrainState(struct.PyTreeNode):
    weights: Weights
    optimizer: Tree


def init_learner(model: PolicyModel, seed: Array) -> TrainState:
    weights = model.init(jax.random.split(jax.random.key(seed))[0])
    return TrainState(weights, _optimizer(model.settings).init(weights.params))


def advantages(
    reward: jax.Array,
    value: jax.Array,
    next_value: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    gamma: Array,
    gae_lambda: float,
) -> jax.Array:
    r"""Generalised advantage estimates ``[T, ...]`` (Schulman et al., 2016).

    .. math:: A_t = \delta_t + \gamma \lambda A_{t+1}, \quad \delta_t = r_t + \gamma V(s') - V(s)

    Only termination zeroes ``V(s')``. Either kind of ending stops the sum.
    """
    delta = reward + gamma * jnp.where(terminated, 0.0, next_value) - value
    decay = jnp.where(terminated | truncated, 0.0, gamma * gae_lambda)

    def step(later: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        advantage = now[0] + now[1] * later
        return advantage, advantage

    return jax.lax.scan(step, jnp.zeros_like(delta[0]), (delta, decay), reverse=True)[1]


def advantages_by_head(
    settings: PPOSettings, experience: Experience, reward: jax.Array, discounts: Array | None = None
) -> jax.Array:
    """Return ``[T, B, heads]``. Any ``discounts`` replace those of the settings."""
    return advantages(
        reward,
        experience.value,
        experience.next_value,
        experience.terminated[..., None] & heads.episodic(settings),
        experience.truncated[..., None] & heads.episodic(settings),
        heads.discounts(settings) if discounts is None else discounts,
        settings.gae_lambda,
    )


def standardized(advantage: jax.Array) -> jax.Array:
    return (advantage - advantage.mean()) / (jnp.sqrt(advantage.var() + _TINY) + 1e-8)


def lr_fraction(settings: PPOSettings, progress: Array) -> Array:
    return 1 - progress if settings.anneal else 1


def replay(
    model: PolicyModel, weights: Weights, batch: Experience
) -> tuple[Categorical | Gaussian, jax.Array]:
    """Return the distributions and the standardised values that ``weights`` give ``batch``."""
    return model.apply(weights, batch.carry[0], batch.obs, batch.first)[1:]


def shuffles(key: jax.Array, size: int, count: int) -> jax.Array:
    """Return ``count`` random orders of ``range(size)``, without the cost of sorting.

    The numbers lie in a rectangle, whose columns and rows are in turn rotated by random amounts.
    """
    rows = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    sides, rounds = (rows, size // rows), 6
    turns = jax.random.bits(key, (rounds, count, sides[1])) >> 1
    place = list(jnp.divmod(jnp.arange(size, dtype=jnp.uint32)[None], sides[1]))
    for i in range(rounds):
        axis = i % 2
        turn = jnp.take_along_axis(turns[i], place[1 - axis], axis=1, mode="clip")
        place[axis] = (place[axis] + turn) % sides[axis]
    return place[0] * sides[1] + place[1]


def update(
    model: PolicyModel,
    learner: TrainState,
    experience: Experience,
    reward: jax.Array,
    key: jax.Array,
    progress: jax.Array,
    discounts: Array | None = None,
    exploring: Array | None = None,
) -> tuple[TrainState, Metrics]:
    """Learn from ``experience`` and each head's ``reward``, at ``progress`` from 0 to 1."""
    settings, size = model.settings, experience.first.size
    by_head = advantages_by_head(settings, experience, reward, discounts)
    policy_advantage, returns = heads.policy_sum(settings, by_head), by_head + experience.value
    moments = learner.weights.returns.update(returns.reshape(size, -1), None, RETURN_HORIZON * size)
    learner = learner.replace(weights=learner.weights.replace(returns=moments))
    targets = standardized(policy_advantage), moments.standardize(returns)
    sequences = jax.tree.map(lambda x: _cut(x, settings.sequence_length), (experience, *targets))
    rate = settings.learning_rate * lr_fraction(settings, progress)

    def gradient_step(learner: TrainState, chosen: jax.Array) -> tuple[TrainState, Metrics]:
        minibatch = jax.tree.map(lambda x: x[:, chosen], sequences)
        params = learner.weights.params
        fixed = model, learner.weights, *minibatch, exploring
        grads, metrics = jax.grad(_loss, has_aux=True)(params, *fixed)
        direction, optimizer = _optimizer(settings).update(grads, learner.optimizer)
        params = jax.tree.map(lambda param, step: param - rate * step, params, direction)
        return TrainState(learner.weights.replace(params=_capped(params)), optimizer), metrics

    count = size // settings.sequence_length
    orders = shuffles(key, count, settings.epochs)
    minibatches = orders.reshape(-1, settings.minibatch_size // settings.sequence_length)
    learner, metrics = jax.lax.scan(gradient_step, learner, minibatches)
    # This comes last, so that the update uses the statistics that the policy acted with.
    learner = learner.replace(weights=model.observe(learner.weights, experience.obs))
    unexplained = policy_advantage.var() / (heads.policy_sum(settings, returns).var() + 1e-12)
    return learner, jax.tree.map(jnp.mean, metrics) | {
        "explained_variance": 1 - unexplained,
        "weight_norm": optax.tree.norm(learner.weights.params),
    }


def _loss(
    params: Tree,
    model: PolicyModel,
    weights: Weights,
    batch: Experience,
    advantage: jax.Array,
    target: jax.Array,
    exploring: Array | None = None,
) -> tuple[jax.Array, Metrics]:
    settings = model.settings
    policy, value = replay(model, weights.replace(params=params), batch)
    log_ratio = policy.log_prob(batch.action) - batch.log_prob
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
    policy_loss = -jnp.minimum(ratio * advantage, clipped * advantage).mean()
    value_loss = ((value - target) ** 2).sum(axis=-1).mean()
    entropy = policy.entropy().mean()
    loss = policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
    if exploring is not None:
        loss += exploring * settings.barrier_weight * policy.barrier().mean()
    return loss, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": (ratio - 1 - log_ratio).mean(),
        "clip_fraction": (ratio != clipped).mean(),
    }


def _capped(params: Tree) -> Tree:
    """While no reward opposes it, the entropy bonus would widen actions until they overflow."""
    if "log_std" not in (own := params["params"]):
        return params
    return {"params": own | {"log_std": jnp.minimum(own["log_std"], MOST_LOG_STD)}}


def _optimizer(settings: PPOSettings) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(settings.max_grad_norm),
        optax.scale_by_adam(eps=1e-5, eps_root=_TINY),
    )


def _cut(x: jax.Array, length: int) -> jax.Array:
    """Cut ``[T, B, ...]`` into sequences ``[length, T * B / length, ...]``."""
    pieces = x.reshape(len(x) // length, length, *x.shape[1:])
    return jax.lax.collapse(pieces.swapaxes(0, 1), 1, 3)
