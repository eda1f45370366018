"""The bases of the bonuses that have networks: their inputs and their training."""

import functools
import math
from typing import Annotated, Any, ClassVar, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.methods.exploration.reader import Reader, raw_inputs
from shaping.nn import normalizing
from shaping.nn.encoders import at_once, holds_pixels
from shaping.nn.networks import Networks, Widths
from shaping.nn.optimize import as_batch, minimize
from shaping.nn.wide_numbers import Origin
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive, Size
from shaping.utils.spaces import leaves, zeros

LIMIT = 5  # standardised observations are clipped at this
MOST_MINIBATCHES = 128  # in one pass

Nets: TypeAlias = Any  # a method's ``Networks``, bound to their weights


class NetworkState(struct.PyTreeNode):
    """The shared state.

    Attributes:
        statistics: The moments of the networks' inputs.
        memory: Whatever else a method keeps across episodes.
        origin: Subtracted from inputs that a float32 cannot hold, if there are any.
    """

    params: Tree
    statistics: Tree
    networks: Networks = static()
    optimizer: Tree = ()
    memory: Tree = ()
    origin: Origin | None = None

    @property
    def nets(self) -> Nets:
        return self.networks.bind(self.params)


class Neural(Reader):
    """A bonus that reads observations through networks.

    Attributes:
        encoder: This may also be a flax module from a batch of observations to ``[N, features]``,
            which replaces ours.
        hidden: The widths of an embedding's hidden layers. Other networks have only the last.
        standardize: Whether Box observations are standardised, images included.
    """

    hidden: Widths = static((64, 64))
    standardize: bool = static(True)

    def networks(self, *parts: Any) -> Networks:
        return Networks(*parts)

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        """Return the embedding that the method compares or predicts."""
        return nets.random(obs)

    def init_memory(self, spec: Spec, dimension: int) -> State:
        """Make the lifelong and the episodic memory, for embeddings of this size."""
        return State()

    def init(self, key: jax.Array, spec: Spec) -> State:
        space = self.input_space(spec)
        parts = space, spec.action_space, self.hidden, self.dimension, self.module
        networks = self.networks(*parts)
        statistics = normalizing.init_statistics(space, self.standardize, images=True)
        statistics = normalizing.guess_from_bounds(space, statistics)
        obs, no = normalizing.standardize(zeros(space, 1), statistics), np.zeros(1, bool)
        step = Transition(obs, zeros(spec.action_space, 1), np.zeros(1), obs, no, no, ~no, {}, {})
        memory = self.init_memory(spec, self._checked_dimension(networks, key, obs))
        params = jax.jit(nn.init(lambda nets: self._use_all(nets, step), networks))(key)
        model = NetworkState(params, statistics, networks, (), memory.shared, Origin.create(space))
        return State(model, memory.episodic)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        model: NetworkState = state.shared
        if model.origin is None:
            return state
        origin, statistics = model.origin.fixed_at(
            *raw_inputs(obs, features), mask, model.statistics
        )
        return with_shared(state, origin=origin, statistics=statistics)

    def inputs(self, model: NetworkState, obs: Tree, features: Tree) -> Tree:
        """Return the networks' inputs, before standardisation."""
        raw, remainders = raw_inputs(obs, features)
        return raw if model.origin is None else model.origin.measure(raw, remainders)

    def read(self, model: NetworkState, obs: Tree, features: Tree) -> Tree:
        """Return the standardised inputs."""
        return normalizing.standardize(self.inputs(model, obs, features), model.statistics, LIMIT)

    def prepare(self, state: State, transition: Transition) -> tuple[Nets, Transition]:
        """Return the networks, and the transition with standardised inputs."""
        model: NetworkState = state.shared
        return model.nets, transition.replace(
            obs=self.read(model, transition.obs, transition.features),
            next_obs=self.read(model, transition.next_obs, transition.next_features),
        )

    def embed_next(self, state: State, transition: Transition) -> jax.Array:
        nets, step = self.prepare(state, transition)
        return self.embed(nets, step.next_obs)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        inputs = self.inputs(state.shared, rollout.next_obs, rollout.next_features)
        statistics = normalizing.observe(inputs, state.shared.statistics, rollout.valid)
        return with_shared(state, statistics=statistics), {}

    def _use_all(self, nets: Nets, step: Transition) -> None:
        """Call every network that the method uses, so that each gets weights."""
        self.embed(nets, step.obs)

    def _checked_dimension(self, networks: Networks, key: jax.Array, obs: Tree) -> int:
        remedy = (
            "It must map a batch of N observations to an array [N, features], with no dropout and "
            "no running statistics."
        )
        embed = functools.partial(self.embed, obs=obs)

        try:
            params = jax.eval_shape(nn.init(embed, networks), key)
            shape = jax.eval_shape(nn.apply(embed, networks), params).shape
        except Exception as error:  # this may run the user's code
            cause = first_line(error)
            raise ShapingError(f"{self.name}'s encoder failed. {cause} {remedy}") from error
        if len(shape) != 2 or shape[0] != 1:
            raise ShapingError(f"{self.name}'s encoder maps one observation to {shape}. {remedy}")
        return int(shape[1])


class Trained(Neural):
    """A bonus whose networks learn from each rollout, by Adam on a ``loss``.

    Attributes:
        compares_steps: Whether the loss relates the steps of a minibatch to each other.
        passes: How often a step is drawn for learning, on average.
    """

    compares_steps: ClassVar[bool] = False

    learning_rate: Positive = 1e-3
    passes: Annotated[Positive, Field(le=1000)] = static(1.0)
    batch_size: Size = static(256)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        """Return the loss ``[N]`` of prepared transitions."""
        raise NotImplementedError

    def init(self, key: jax.Array, spec: Spec) -> State:
        state = super().init(key, spec)
        optimizer = optax.adam(self.learning_rate).init(state.shared.params)
        return with_shared(state, optimizer=optimizer)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, _ = super().update(state, rollout, key)
        model, steps = state.shared, as_batch(rollout)

        def loss(params: Tree, batch: Tree) -> jax.Array:
            rows, key = batch
            step = jax.tree.map(lambda x: x[rows], steps)
            nets, step = self.prepare(with_shared(state, params=params), step)
            return jnp.where(step.valid, self.loss(nets, step, key), 0.0).mean()

        drawn = math.ceil(self.passes * rollout.valid.size)
        # Minibatches grow with a huge rollout, since a GPU takes each one's step in turn.
        least = 0 if self.compares_steps else rollout.valid.size // MOST_MINIBATCHES
        size = min(max(self.batch_size, least), drawn)
        keys = jax.random.split(key, drawn // size + 1)
        rows = jax.random.bits(keys[0], (drawn // size, size)) % rollout.valid.size
        images = filter(holds_pixels, jax.tree.leaves(leaves(model.networks.space)))
        pixels = (
            0 if self.compares_steps or self.module else sum(image.low.size for image in images)
        )
        batches, pieces = (rows, keys[1:]), size // at_once(size, pixels)
        if pieces > 1:
            split = jax.vmap(lambda key: jax.random.split(key, pieces))
            batches = rows.reshape(len(rows), pieces, -1), split(keys[1:])
        adam, start = optax.adam(self.learning_rate), (model.params, model.optimizer)
        (params, optimizer), losses = minimize(
            loss, adam, start, batches, lambda batch: steps.valid[batch[0]].any(), pieces > 1
        )
        return with_shared(state, params=params, optimizer=optimizer), {"loss": losses.mean()}

    def _use_all(self, nets: Nets, step: Transition) -> None:
        self.loss(nets, step, jax.random.key(0))


class Controllable(Trained):
    """A bonus whose embedding learns inverse dynamics, and so ignores what no action changes."""

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return nets.phi(obs)

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        return nets.inverse_loss(nets.phi(step.obs), nets.phi(step.next_obs), step.action)


def with_shared(state: State, **fields: Tree) -> State:
    return state.replace(shared=state.shared.replace(**fields))
