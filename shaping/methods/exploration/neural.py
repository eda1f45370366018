"""The bases of the bonuses that have networks: what those read, and how they learn."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from gymnasium import Space, spaces
from pydantic import Field

from shaping.core.contract import Metrics, Shaper, Spec, State, Transition, static
from shaping.core.features import Feature, Source
from shaping.core.upgrades import REMAINDERS
from shaping.nn import normalizing
from shaping.nn.networks import Networks
from shaping.nn.wide_numbers import Origin, Part, remainder
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive, Size, Width
from shaping.utils.spaces import leaves, zeros

LIMIT = 5  # of a standardised observation

Nets: TypeAlias = Any  # a method's ``Networks``, bound to their weights


class NetworkState(struct.PyTreeNode):
    """The shared state.

    Attributes:
        statistics: Of what the networks read.
        memory: Whatever else a method keeps across episodes.
        origin: From which they read numbers that are too wide for them, if there are any.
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


@dataclasses.dataclass(frozen=True)
class _OfWideParts:
    """An ``encoder`` setting that is no function, bound to a space with wide parts."""

    encoder: Any
    space: Space[Any] = dataclasses.field(hash=False)


class Neural(Shaper):
    """A raw bonus that looks at observations through networks.

    Attributes:
        encoder: A flax module from a batch of observations to ``[N, features]``, to take the place
            of ours. Or a function from one observation to at most ``dimension`` numbers, or the
            ``info`` key of those, which the networks then read in place of the observation.
        hidden: The widths of an embedding's hidden layers. Other networks have the last alone.
        dimension: The size of an embedding.
        standardize: Whether Box observations are standardised, images included.
    """

    encoder: Source | None = static(None)
    hidden: Annotated[tuple[Width, ...], Field(max_length=16)] = static((64, 64))
    dimension: Width = static(32)
    standardize: bool = static(True)

    def networks(self, *parts: Any) -> Networks:
        return Networks(*parts)

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        """Return the embedding that the method compares or predicts."""
        return jnp.asarray(nets.random(obs))

    def init_memory(self, spec: Spec, dimension: int) -> State:
        """Make the lifelong and the episodic memory, for embeddings of this size."""
        return State()

    def bind(self, spec: Spec) -> Self:
        encoder, space = self._encoder, spec.observation_space
        if (encoder is None or self._module) and jax.tree.leaves(Part.all_of(space)):
            encoder = _OfWideParts(encoder, space)
        return self.replace(encoder=encoder)

    def features(self) -> Tree:
        if isinstance(self.encoder, _OfWideParts):
            return {REMAINDERS: jax.tree.map(lambda p: p.feature, Part.all_of(self.encoder.space))}
        if self.encoder is None or self._module:
            return {}
        return {"inputs": Feature(self.encoder, functools.partial(_padded, self.dimension))}

    def init(self, key: jax.Array, spec: Spec) -> State:
        space = spec.observation_space
        if "inputs" in self.features():
            space = spaces.Box(-np.inf, np.inf, (self.dimension,), np.float64)
        if not jax.tree.leaves(leaves(space)):
            raise ShapingError(
                f"The observations hold only text, which {self.name} cannot read. Set its "
                "encoder to a function from an observation to numbers."
            )
        networks = self.networks(
            space, spec.action_space, self.hidden, self.dimension, self._module
        )
        statistics = normalizing.init_statistics(space, self.standardize, images=True)
        statistics = normalizing.guess_from_bounds(space, statistics)
        obs, no = zeros(space, 1), np.zeros(1, bool)
        obs = normalizing.standardize(obs, statistics)
        step = Transition(obs, zeros(spec.action_space, 1), np.zeros(1), obs, no, no, ~no, {}, {})
        dimension = self._checked_dimension(networks, key, obs)
        memory = self.init_memory(spec, dimension)
        params = jax.jit(nn.init(lambda nets: self._use_all(nets, step), networks))(key)
        model = NetworkState(params, statistics, networks, (), memory.shared, Origin.create(space))
        return State(model, memory.episodic)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        model: NetworkState = state.shared
        if model.origin is None:
            return state
        origin, statistics = model.origin.fixed_at(*_raw(obs, features), mask, model.statistics)
        return state.replace(shared=model.replace(origin=origin, statistics=statistics))

    def inputs(self, model: NetworkState, obs: Tree, features: Tree) -> Tree:
        """Return what the networks read, before it is standardised."""
        raw, remainders = _raw(obs, features)
        return raw if model.origin is None else model.origin.measure(raw, remainders)

    def read(self, model: NetworkState, obs: Tree, features: Tree) -> Tree:
        """Return what the networks read."""
        return normalizing.standardize(self.inputs(model, obs, features), model.statistics, LIMIT)

    def prepare(self, state: State, transition: Transition) -> tuple[Nets, Transition]:
        """Return the networks, and the transition as they read it."""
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
        return state.replace(shared=state.shared.replace(statistics=statistics)), {}

    @property
    def _encoder(self) -> Any:
        return self.encoder.encoder if isinstance(self.encoder, _OfWideParts) else self.encoder

    @property
    def _module(self) -> Callable[[], nn.Module] | None:
        if isinstance(encoder := self._encoder, type) and issubclass(encoder, nn.Module):
            return encoder
        return encoder.clone if isinstance(encoder, nn.Module) else None

    def _use_all(self, nets: Nets, step: Transition) -> None:
        """Call every part that the method has, so that each gets its weights."""
        self.embed(nets, step.obs)

    def _checked_dimension(self, networks: Networks, key: jax.Array, obs: Tree) -> int:
        remedy = (
            "It must map a batch of N observations to an array [N, features], with no dropout and "
            "no running statistics."
        )

        def embed(nets: Nets) -> jax.Array:
            return self.embed(nets, obs)

        try:
            params = jax.eval_shape(nn.init(embed, networks), key)
            shape = jax.eval_shape(nn.apply(embed, networks), params).shape
        except Exception as error:  # this may run the user's code
            raise ShapingError(
                f"{self.name}'s encoder failed. {first_line(error)} {remedy}"
            ) from error
        if len(shape) != 2 or shape[0] != 1:
            raise ShapingError(f"{self.name}'s encoder made {shape} of one observation. {remedy}")
        return int(shape[1])


class Trained(Neural):
    """One whose networks learn from each rollout, by Adam on a ``loss``.

    Attributes:
        passes: How often a step is drawn for learning, on average.
    """

    learning_rate: Positive = 1e-3
    passes: Annotated[Positive, Field(le=1000)] = static(1.0)
    batch_size: Size = static(256)

    def embed(self, nets: Nets, obs: Tree) -> jax.Array:
        return jnp.asarray(nets.phi(obs))

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        """Return the loss ``[N]`` of prepared transitions."""
        raise NotImplementedError

    def init(self, key: jax.Array, spec: Spec) -> State:
        state = super().init(key, spec)
        optimizer = optax.adam(self.learning_rate).init(state.shared.params)
        return state.replace(shared=state.shared.replace(optimizer=optimizer))

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, _ = super().update(state, rollout, key)
        steps = jax.tree.map(lambda x: jax.lax.collapse(jnp.asarray(x), 0, 2), rollout)

        def descend(model: NetworkState, now: Tree) -> tuple[NetworkState, jax.Array]:
            batch = jax.tree.map(lambda x: x[now[0]], steps)

            def loss(params: Tree) -> jax.Array:
                nets, step = self.prepare(State(model.replace(params=params)), batch)
                return jnp.where(step.valid, self.loss(nets, step, now[1]), 0.0).mean()

            value, grads = jax.value_and_grad(loss)(model.params)
            updates, optimizer = optax.adam(self.learning_rate).update(grads, model.optimizer)
            params = optax.apply_updates(model.params, updates)
            learned = model.replace(params=params, optimizer=optimizer)
            # With nothing to learn from, Adam's momentum would still move the weights.
            return jax.tree.map(
                functools.partial(jnp.where, batch.valid.any()), learned, model
            ), value

        drawn = math.ceil(self.passes * rollout.valid.size)
        size = min(self.batch_size, drawn)
        keys = jax.random.split(key, drawn // size + 1)
        chosen = jax.random.bits(keys[0], (drawn // size, size)) % rollout.valid.size
        memory, model = state.shared.memory, state.shared.replace(memory=())
        model, losses = jax.lax.scan(descend, model, (chosen, keys[1:]))
        return state.replace(shared=model.replace(memory=memory)), {"loss": losses.mean()}

    def _use_all(self, nets: Nets, step: Transition) -> None:
        self.loss(nets, step, jax.random.key(0))


class Controllable(Trained):
    """One whose embedding learns to reveal the action, and so ignores what no action changes."""

    def loss(self, nets: Nets, step: Transition, key: jax.Array) -> jax.Array:
        here, there = nets.phi(step.obs), nets.phi(step.next_obs)
        return jnp.asarray(nets.inverse_loss(here, there, step.action))


def with_memory(state: State, memory: Tree) -> State:
    """Return ``state`` with another lifelong memory."""
    return state.replace(shared=state.shared.replace(memory=memory))


def _raw(obs: Tree, features: Tree) -> tuple[Tree, Tree]:
    """Return the observation, or the numbers in its place, and their remainders."""
    if "inputs" in features:
        return features["inputs"]["numbers"], features["inputs"][REMAINDERS]
    return obs, features.get(REMAINDERS)


def _padded(size: int, value: Any) -> Tree:
    """Encode some numbers as ``size`` floats and their remainders."""
    traced = any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(value))
    xp: Any = jnp if traced else np
    numbers = xp.asarray(value, float).ravel()
    if not 0 < numbers.size <= size:
        raise ValueError(f"got {numbers.size} numbers; return 1 to {size}, or raise `dimension`.")
    numbers = xp.concatenate([numbers, xp.zeros(size - numbers.size)])
    lost = jnp.zeros((size, 2)) if traced else remainder(numbers)
    with np.errstate(over="ignore"):
        return {"numbers": numbers.astype(np.float32), REMAINDERS: lost}
