"""Rewards that are trained so that the agent's updates on them raise the task return.

``agents.jax_ppo.bilevel`` computes their gradients.
"""

import dataclasses
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from gymnasium import Space
from pydantic import Field

from shaping.core.contract import DEFAULT_GAMMA, Metrics, Spec, State, Transition, static
from shaping.core.frozen import PATIENCE, Learned
from shaping.core.heuristic import ReadsHeuristic
from shaping.core.traits import Metric, Traits
from shaping.nn import normalizing
from shaping.nn.encoders import Encoder
from shaping.nn.networks import Widths
from shaping.utils.moments import Moments
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, Natural, NonNegative, Positive, SweepRange
from shaping.utils.spaces import zeros

SKIPPED_STEPS = Metric(
    "An outer step was skipped, since its gradient was not finite or its series diverged. If {} "
    "keeps rising, lower the shaper's learning_rate, or BARFI's eta."
)
NO_REWARD = Metric(
    "The task has given no reward, so the outer loop has nothing to learn from yet ({}). The "
    "learned reward stays as it began. An exploration bonus may help."
)


class RewardNetwork(nn.Module):
    """Maps observations and actions to numbers ``[N, len(start)]``, which begin at ``start``.

    Attributes:
        action_space: None for functions of the observation alone.
        damping: The power of the last layer's width that divides its outputs. Adam moves all
            weights alike, so a wide layer would otherwise outpace the ``common`` bias.
    """

    observation_space: Space[Any]
    action_space: Space[Any] | None
    hidden: tuple[int, ...]
    start: tuple[float, ...]
    damping: float

    @nn.compact
    def __call__(self, obs: Tree, action: Tree) -> jax.Array:
        x = Encoder(self.observation_space, name="Encoder_0")(obs)
        if self.action_space is not None:
            x = jnp.concatenate([x, Encoder(self.action_space, name="Encoder_1")(action)], axis=1)
        for width in self.hidden:
            x = nn.tanh(nn.Dense(width)(x))
        common = self.param("common", lambda _: jnp.array(self.start))
        own = nn.Dense(len(self.start), use_bias=False, kernel_init=nn.initializers.zeros)
        return common + own(x) / x.shape[1] ** self.damping


class BiLevelState(struct.PyTreeNode):
    """The shared state.

    Attributes:
        params: What the outer loop learns.
        statistics: The moments of the observations.
        sizes: The moments of the task reward and of the heuristic, ``[2]``.
        skipped: How many outer steps had an unusable gradient.
        gamma: The agent's own discount.
    """

    params: Tree
    optimizer: Tree
    statistics: Tree
    sizes: Moments
    rollouts: jax.Array
    skipped: jax.Array
    gamma: jax.Array
    network: RewardNetwork = static()

    @property
    def root_mean_squares(self) -> jax.Array:
        return jnp.sqrt(self.sizes.mean**2 + self.sizes.variance)

    def heads(self, step: Transition) -> jax.Array:
        """Return the network's outputs, ``[heads, N]``."""
        obs = normalizing.standardize(step.obs, self.statistics)
        return jnp.asarray(self.network.apply(self.params["network"], obs, step.action)).T


@dataclasses.dataclass(frozen=True)
class Series:
    """The Neumann series that approximates the inverse of the inner Hessian."""

    step: float
    terms: int


class BiLevel(Learned):
    """A reward that ascends the meta-gradient which the agent computes for it.

    Attributes:
        learning_rate: Of the outer loop's Adam, which takes one step per rollout.
        hidden: The widths of the network's hidden layers.
    """

    start: ClassVar[tuple[float, ...]]
    reads_actions: ClassVar[bool] = True
    damping: ClassVar[float] = 0.5

    learning_rate: NonNegative = 0.1
    hidden: Widths = static((32,))

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"gradients"})

    def traits(self) -> Traits:
        return super().traits().reporting(skipped_steps=SKIPPED_STEPS, awaiting_reward=NO_REWARD)

    @property
    def learns_discount(self) -> bool:
        return False

    @property
    def series(self) -> Series | None:
        """Set for the implicit gradient. Otherwise the agent differentiates its update."""
        return None

    def init(self, key: jax.Array, spec: Spec) -> State:
        observations, actions = spec.observation_space, spec.action_space
        read = actions if self.reads_actions else None
        network = RewardNetwork(observations, read, self.hidden, self.start, self.damping)
        weights = network.init(key, zeros(observations, 1), zeros(actions, 1))
        params, none = self.init_params(weights), jnp.zeros((), int)
        statistics, sizes = normalizing.init_statistics(observations), Moments.create((2,))
        gamma = jnp.float32(DEFAULT_GAMMA if spec.gamma is None else spec.gamma)
        optimizer = _adam().init(params)
        return State(BiLevelState(params, optimizer, statistics, sizes, none, none, gamma, network))

    def init_params(self, weights: Tree) -> Tree:
        return {"network": weights}

    def penalty_step(self, params: Tree) -> Tree:
        """Return the penalties' part of a step. It bypasses Adam, and so fits any task."""
        return jax.tree.map(jnp.zeros_like, params)

    def describe(self, reward: BiLevelState, steps: Transition) -> Metrics:
        """Return metrics of the reward on ``[N]`` steps."""
        return {}

    def observe(self, reward: BiLevelState, rollout: Transition) -> BiLevelState:
        """Add a rollout to the statistics, before its rewards are computed."""
        aux = rollout.next_features.get("aux", jnp.zeros_like(rollout.reward))
        return reward.replace(
            statistics=normalizing.observe(rollout.obs, reward.statistics),
            sizes=reward.sizes.update(jnp.stack([rollout.reward.ravel(), aux.ravel()], axis=1)),
            rollouts=reward.rollouts + 1,
        )

    def ascend(
        self, reward: BiLevelState, gradient: Tree, lr_fraction: Array = 1.0
    ) -> BiLevelState:
        """Take an outer step, unless there has been no task reward or the gradient is not finite.

        ``lr_fraction`` is the agent's present learning rate, as a fraction of its first.
        """
        direction, optimizer = _adam().update(gradient, reward.optimizer)
        step = optax.tree.add_scale(self.penalty_step(reward.params), lr_fraction, direction)
        params = optax.tree.add_scale(reward.params, self.learning_rate, step)
        rewarded, finite = reward.root_mean_squares[0] > 0, jnp.isfinite(optax.tree.norm(gradient))
        stepped = reward.replace(params=params, optimizer=optimizer)
        reward = optax.tree.where(rewarded & finite, stepped, reward)
        return reward.replace(skipped=reward.skipped + (rewarded & ~finite))

    def diagnostics(self, state: State) -> Metrics:
        reward: BiLevelState = state.shared
        waiting = (reward.root_mean_squares[0] == 0) & (reward.rollouts >= PATIENCE)
        return {"skipped_steps": reward.skipped, "awaiting_reward": waiting}


class LIRPG(BiLevel, stored_as="LIRPG"):
    r"""Learned intrinsic rewards (Zheng, Oh and Singh, 2018): :math:`b = w \tanh f(s, a)`."""

    name = "lirpg"
    start = (0.0,)

    learning_rate: NonNegative = 0.03
    weight: Finite = 1.0

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * jnp.tanh(state.shared.heads(transition)[0])


class BiPaRS(ReadsHeuristic, BiLevel, stored_as="BiPaRS"):
    r"""A learned weight for a heuristic (Hu et al., 2020): :math:`b = z(s, a) \, r_{aux}`."""

    name = "bipars"
    start = (1.0,)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return state.shared.heads(transition)[0] * transition.next_features["aux"]

    def describe(self, reward: BiLevelState, steps: Transition) -> Metrics:
        return {"heuristic_weight": _mean_weight(reward.heads(steps)[0], steps)}


class BARFI(ReadsHeuristic, BiLevel, stored_as="BARFI"):
    r"""Behaviour alignment (Gupta, Chandak, Jordan, Thomas and da Silva, 2023).

    .. math:: r + b = f_1(s) + f_2(s) \hat r + f_3(s) \hat r_{aux}, \quad
        \gamma = \sigma(\sigma^{-1}(\gamma_0) + \psi)

    A hat divides a reward by its root mean square, and :math:`\gamma_0` is the agent's discount.

    Attributes:
        decay: Pulls the reward towards the task reward, and the discount towards the agent's.
        impatience: Pulls a learned discount down.
        learn_discount: Whether :math:`\psi` is learned.
        eta, terms: The step of the Neumann series, and its number of Hessian-vector products.
    """

    name = "barfi"
    start = (0.0, 0.0, 1.0)
    reads_actions = False
    damping = 1.0  # with less, noise in the three outputs upsets a solved task

    decay: Annotated[Fraction, SweepRange(0.1, 1)] = 1.0
    impatience: NonNegative = 0.0
    learn_discount: bool = static(True)
    eta: Positive = static(0.01)
    terms: Annotated[Natural, Field(le=10_000)] = static(5)

    def traits(self) -> Traits:
        return super().traits().replace(replaces_task_reward=True)

    @property
    def learns_discount(self) -> bool:
        return self.learn_discount

    @property
    def series(self) -> Series:
        return Series(self.eta, self.terms)

    def init_params(self, weights: Tree) -> Tree:
        return {"network": weights, "psi": jnp.zeros(())}

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        (f1, f2, f3), (task, aux) = self._weights(state.shared, transition), _units(state.shared)
        blend = f1 + f2 * transition.reward / task + f3 * transition.next_features["aux"] / aux
        return blend - transition.reward

    def discount(self, state: State) -> jax.Array | None:
        start = jax.scipy.special.logit(state.shared.gamma.clip(1e-3, 1 - 1e-4))
        return jax.nn.sigmoid(start + state.shared.params["psi"]) if self.learn_discount else None

    def penalty_step(self, params: Tree) -> Tree:
        network = jax.tree.map_with_path(
            lambda path, x: -self.decay * x * _is_output(path, len(self.hidden)), params["network"]
        )
        psi = -self.decay * params["psi"] - self.impatience * self.learn_discount
        return {"network": network, "psi": psi}

    def describe(self, reward: BiLevelState, steps: Transition) -> Metrics:
        _, f2, f3 = self._weights(reward, steps)
        weights = {"heuristic_weight": _mean_weight(f3, steps), "task_weight": f2.mean()}
        weights["heuristic_size"] = reward.root_mean_squares[1]  # one that overflows ends the run
        discount = self.discount(State(reward))
        return weights | ({} if discount is None else {"discount": discount})

    def _weights(self, reward: BiLevelState, steps: Transition) -> tuple[jax.Array, ...]:
        f1, log_f2, f3 = reward.heads(steps)
        return f1, jnp.exp(log_f2), f3


def _is_output(path: Any, layers: int) -> bool:
    return path[1].key in ("common", f"Dense_{layers}")


def _units(reward: BiLevelState) -> jax.Array:
    return jnp.where(reward.root_mean_squares > 0, reward.root_mean_squares, 1.0)


def _mean_weight(weights: jax.Array, steps: Transition) -> jax.Array:
    """Average the weights by the heuristic's size at each step, or evenly if it is always 0."""
    return jnp.average(weights, weights=abs(steps.next_features["aux"]) + 1e-20)


def _adam() -> optax.GradientTransformation:
    return optax.scale_by_adam(eps=1e-16)  # meta-gradients can be tiny
