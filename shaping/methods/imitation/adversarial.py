"""What the adversarial methods share: a discriminator, and the steps that it learns from."""

import functools
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from gymnasium import Space
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma
from shaping.core.frozen import Learned
from shaping.core.traits import Metric, Traits
from shaping.nn import normalizing
from shaping.nn.networks import Widths, rescaled
from shaping.nn.optimize import minimize
from shaping.storage.demonstrated import Demonstrated
from shaping.storage.recorded_steps import RecordedSteps
from shaping.storage.steps import Steps
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, NonNegative, Positive, Size
from shaping.utils.spaces import Encoding

LONGEST_STAY = 1000  # steps for which an ending counts, when there is hardly any discount


class Discriminator(nn.Module):
    """Maps steps, with standardised observations, to the logits ``[N]`` that they are an expert's.

    ``read`` makes vectors of the steps, and ``logit`` scores those.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    hidden: tuple[int, ...]
    knows_actions: bool

    def read(self, steps: Steps) -> Tree:
        raise NotImplementedError

    def logit(self, inputs: Tree, gamma: Array) -> jax.Array:
        raise NotImplementedError

    def paid(self, inputs: Tree, gamma: Array) -> jax.Array:
        """The logit from which the agent's reward is made."""
        return self.logit(inputs, gamma)

    def own_loss(self, experts: Steps, agents: Steps, gamma: Array) -> Array:
        """The loss of any part that ``logit`` does not train."""
        return 0.0

    def completed(self, experts: Steps) -> Steps:
        """Fill in what the demonstrations lack."""
        return experts

    def __call__(self, steps: Steps, gamma: Array) -> jax.Array:
        if self.is_initializing():
            self.own_loss(steps, steps, gamma)
            self.logit(self.read(steps), gamma)
        return self.paid(self.read(steps), gamma)


def cross_entropy(experts: jax.Array, agents: jax.Array) -> jax.Array:
    """The loss of the logits that each side's steps were given."""
    return nn.softplus(-experts).mean() + nn.softplus(agents).mean()


class AdversarialState(struct.PyTreeNode):
    """The shared state.

    Attributes:
        statistics: The moments of the expert's and the agent's observations.
        recent: The agent's steps that it remembers.
        steps: How many steps it has learned from.
    """

    params: Tree
    optimizer: Tree
    statistics: Tree
    recent: Steps
    steps: jax.Array
    network: Discriminator = static()

    def inputs(self, steps: Steps | Transition) -> Steps:
        obs, next_obs = (
            normalizing.standardize(x, self.statistics) for x in (steps.obs, steps.next_obs)
        )
        action = rescaled(self.network.action_space, steps.action)
        return Steps(obs, action, next_obs, steps.terminated, (), (), steps.reward)

    @property
    def model(self) -> Any:
        return self.network.bind(self.params)


class Adversarial(Demonstrated, Learned):
    """A reward from a discriminator :math:`D`, the probability that a step is the expert's.

    Attributes:
        actions: Whether to use the actions in the demonstrations.
        penalty: The weight of the squared gradient of the logit, at the expert's steps.
        epochs: How often, on average, the discriminator learns from each of the agent's steps.
        memory: How many of the agent's steps it learns from.
    """

    discriminator: ClassVar[type[Discriminator]]

    actions: bool = static(True)
    weight: Finite = 1.0
    gamma: Fraction | None = None
    penalty: NonNegative = 0.1
    learning_rate: Positive = 1e-3
    hidden: Widths = static((64, 64))
    epochs: Annotated[Size, Field(le=64)] = static(2)
    batch_size: Annotated[Size, Field(le=2**12)] = static(128)
    memory: Annotated[Size, Field(le=2**18)] = static(4096)

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma).reporting(accuracy=Metric(plotted=True))

    def read(
        self, path: Path, raw: Space[Any], encoding: Encoding, actions: Space[Any]
    ) -> RecordedSteps:
        return RecordedSteps.sample(path, raw, encoding, actions, self.actions)

    def for_export(self) -> Self:
        """It learns no more, and so needs no demonstrations."""
        return self.replace(demonstrations=None)

    def bind(self, spec: Spec) -> Self:
        return super().bind(spec).replace(gamma=agreed_gamma(self.name, self.gamma, spec.gamma))

    def network(self, spec: Spec) -> Discriminator:
        spaces = spec.observation_space, spec.action_space
        return self.discriminator(*spaces, self.hidden, self.actions)

    def init(self, key: jax.Array, spec: Spec) -> State:
        network, spaces = self.network(spec), (spec.observation_space, spec.action_space)
        recent = jax.tree.map(jnp.asarray, Steps.blank(*spaces, self.memory))
        statistics = normalizing.init_statistics(spec.observation_space)
        if self.demonstrations:
            shown = jax.tree.map(lambda x: x[None], self.recorded.steps.obs)
            statistics = normalizing.observe(shown, statistics)
        params = network.init(key, recent.at(slice(1)), self.gamma)
        optimizer = optax.adam(self.learning_rate).init(params)
        return State(
            AdversarialState(params, optimizer, statistics, recent, jnp.zeros(()), network)
        )

    def logit(self, state: State, steps: Transition) -> jax.Array:
        return state.shared.model(state.shared.inputs(steps), self.gamma)

    def stay(self, step: Transition) -> jax.Array:
        """How often a step's reward counts. A termination is taken to repeat for ever.

        So a constant reward gives every episode the same return, however long it lasts.
        """
        assert self.gamma is not None, "call bind first"
        return jnp.where(step.terminated, 1 / jnp.maximum(1 - self.gamma, 1 / LONGEST_STAY), 1)

    def remembered(self, earlier: Steps, rollout: Transition) -> Steps:
        return earlier.followed_by(rollout)

    def drawn(self, steps: Steps, key: jax.Array) -> Steps:
        return steps.at(steps.draw(key, self.batch_size))

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        shared: AdversarialState = state.shared.replace(
            statistics=normalizing.observe(rollout.obs, state.shared.statistics, rollout.valid),
            recent=self.remembered(state.shared.recent, rollout),
            steps=state.shared.steps + rollout.valid.sum(),
        )

        def batch(key: jax.Array) -> list[Steps]:
            sides = zip((self.recorded.steps, shared.recent), jax.random.split(key), strict=True)
            return [shared.inputs(self.drawn(*side)) for side in sides]

        def loss(params: Tree, key: jax.Array) -> jax.Array:
            return self._loss(shared.network.bind(params), *batch(key))

        count = -(-self.epochs * min(rollout.valid.size, self.memory) // self.batch_size)
        carry, keys = (shared.params, shared.optimizer), jax.random.split(key, count)
        experts, agents = batch(key)
        experts = shared.model.completed(experts)
        right = jnp.r_[shared.model(experts, self.gamma) > 0, shared.model(agents, self.gamma) < 0]
        (params, optimizer), losses = minimize(loss, optax.adam(self.learning_rate), carry, keys)
        learned = shared.replace(params=params, optimizer=optimizer)
        metrics = {"loss": losses.mean(), "accuracy": right.mean()}
        return State(optax.tree.where(rollout.valid.any(), learned, state.shared)), metrics

    def _loss(self, network: Discriminator, experts: Steps, agents: Steps) -> jax.Array:
        logit = functools.partial(network.logit, gamma=self.gamma)
        shown, back = jax.vjp(logit, network.read(network.completed(experts)))
        slopes = optax.tree.norm(back(jnp.ones_like(shown)), squared=True) / len(shown)
        loss = cross_entropy(shown, logit(network.read(agents))) + self.penalty * slopes
        return loss + network.own_loss(experts, agents, self.gamma)
