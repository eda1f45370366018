"""A potential from latent dynamics that were learned without rewards."""

from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from pydantic import Field

from shaping.core.contract import Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma, bootstrap_flags, difference, is_final
from shaping.core.goals import ACHIEVED, DESIRED, encoded_target
from shaping.core.traits import Traits
from shaping.nn import normalizing
from shaping.nn.latent_dynamics import UNROLLED, WEIGHTS, LatentDynamics
from shaping.nn.networks import Widths, rescaled
from shaping.nn.optimize import minimize
from shaping.storage.demonstrated import Demonstrated
from shaping.storage.steps import Steps
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, Positive, Size


class WorldModel(struct.PyTreeNode):
    """``LatentDynamics`` with its weights, and the moments of the observations that it reads."""

    params: Tree
    statistics: Tree
    network: LatentDynamics = static()

    @classmethod
    def create(cls, key: jax.Array, network: LatentDynamics) -> Self:
        spaces = network.observation_space, network.action_space
        blank = cls((), normalizing.init_statistics(spaces[0]), network)
        inputs = blank._windows(Steps.blank(*spaces, 1), jnp.zeros(2, int))
        return blank.replace(params=network.init(key, *inputs))

    def measuring(self, steps: Steps) -> Self:
        """Take the moments from these steps. A desired goal is scaled as an achieved one is."""
        moments = normalizing.observe(jax.tree.map(lambda x: x[None], steps.obs), self.statistics)
        moments = moments | {DESIRED: moments[ACHIEVED]} if self.network.goals else moments
        return self.replace(statistics=moments)

    def encode(self, obs: Tree) -> jax.Array:
        return self.network.bind(self.params).encode(self._read(obs))

    def predict(self, z: jax.Array, rescaled_action: Tree) -> jax.Array:
        return self.network.bind(self.params).predict(z, rescaled_action)

    def squared_distance(self, z: jax.Array, target: Tree) -> jax.Array:
        """The ``target`` observations are at the goal, or show it as their desired one."""
        goal = self._read(target)[DESIRED] if self.network.goals else self._read(target)
        return self.network.bind(self.params).squared_distance(z, goal)

    def losses(self, steps: Steps, rows: jax.Array) -> Any:
        return self.network.apply(self.params, *self._windows(steps, rows))

    def trained(
        self, learning_rate: Array, optimizer: Tree, steps: Steps, batches: jax.Array
    ) -> tuple[Self, Tree]:
        """Take a step of Adam on each batch of rows. Return the model and Adam's state."""

        def loss(params: Tree, rows: jax.Array) -> Array:
            terms = self.replace(params=params).losses(steps, rows)
            return sum(weight * terms[name] for name, weight in WEIGHTS.items())

        adam = optax.adam(learning_rate)
        (params, optimizer), _ = minimize(loss, adam, (self.params, optimizer), batches)
        return self.replace(params=params), optimizer

    def _read(self, obs: Tree) -> Tree:
        return normalizing.standardize(obs, self.statistics)

    def _windows(self, steps: Steps, rows: jax.Array) -> tuple[Tree, Tree, jax.Array]:
        t = jnp.arange(UNROLLED)[:, None]
        window = steps.at(reached := steps.ahead(rows, t))
        obs = jax.tree.map(lambda x, y: jnp.concatenate([x[:1], y]), window.obs, window.next_obs)
        actions = rescaled(self.network.action_space, window.action)
        return self._read(obs), actions, reached == rows + t


class PLDM(Demonstrated, stored_as="PLDM"):
    r"""A potential from the latent space of PLDM (Sobal et al., 2025).

    .. math:: \Phi(s) = -w \, \lVert h(s) - h(\text{goal}) \rVert / \sqrt{d}

    The encoder :math:`h` is trained on the dataset when the state is made, and then frozen.

    Attributes:
        target: An observation at the goal. Leave it out for a goal environment.
        dimension: :math:`d`.
        updates: The gradient steps of that training.
    """

    name = "pldm"

    target: Any = None
    weight: Finite = 1.0
    gamma: Fraction | None = None
    learning_rate: Positive = 7e-4
    hidden: Widths = static((64, 64))
    dimension: Annotated[Size, Field(ge=2, le=1024)] = static(8)
    updates: Annotated[Size, Field(le=10**6)] = static(5000)
    batch_size: Annotated[Size, Field(ge=2, le=2**12)] = static(64)

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, policy_invariant=True)

    def bind(self, spec: Spec) -> Self:
        gamma = agreed_gamma(self.name, self.gamma, spec.gamma)
        target = encoded_target(self.name, self.target, spec.observation_space)
        return super().bind(spec).replace(target=target, gamma=gamma)

    def init(self, key: jax.Array, spec: Spec) -> State:
        spaces, steps = (spec.observation_space, spec.action_space), self.recorded.steps
        network = LatentDynamics(*spaces, self.hidden, self.dimension, self.target is None)
        keys = jax.random.split(key)
        model = WorldModel.create(keys[0], network).measuring(steps)
        batches = steps.draw(keys[1], self.updates, self.batch_size)
        optimizer = optax.adam(self.learning_rate).init(model.params)
        model, _ = model.trained(self.learning_rate, optimizer, steps, batches)
        return State(model, {"bootstraps": bootstrap_flags(spec)})

    def potential(self, model: WorldModel, obs: Tree) -> jax.Array:
        target = obs if self.target is None else jax.tree.map(lambda x: x[None], self.target)
        return -self.weight * jnp.sqrt(model.squared_distance(model.encode(obs), target))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return state, is_final(transition, state.episodic["bootstraps"])

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        here, there = (
            self.potential(state.shared, x) for x in (transition.obs, transition.next_obs)
        )
        return difference(here, there, record, self.gamma)
