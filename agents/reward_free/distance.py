"""The goal-distance gradient, with bridge points (after Jiang and Qin, 2020)."""

import dataclasses
import math
from typing import Annotated, Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from gymnasium import spaces
from pydantic import Field

from agents.jax_common.env_pool import EnvFactory
from agents.reward_free.learner import Learner, LearnerSettings
from shaping.core.contract import Metrics
from shaping.core.goals import ACHIEVED, DESIRED
from shaping.methods.potentials.goal_distance import shortcut
from shaping.nn.networks import MLP, rescaled, squared
from shaping.nn.optimize import minimize
from shaping.storage.steps import Steps
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments
from shaping.utils.pytree import Tree
from shaping.utils.settings import Fraction, Natural, NonNegative, Positive, Size

ARRIVED = 3  # the distance at which a bridge counts as reached
AT_THE_GOAL = 0.1  # the share of samples that teach D(s, s) = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistanceSettings(LearnerSettings):
    """The settings of ``agent=distance``.

    Attributes:
        bridges: How many remembered states to try as waypoints.
        horizon: The cap on distances.
        noise: The spread of the noise in actions from -1 to 1. Without it, it gets stuck at walls.
        random_goals: The share of samples whose goal comes from any episode, and not their own.
    """

    name: ClassVar[str] = "distance"

    bridges: Annotated[Natural, Field(le=2**12)] = 256
    horizon: Positive = 200.0
    noise: NonNegative = 0.5
    random_goals: Fraction = 0.3
    buffer_size: Annotated[Size, Field(le=2**22)] = 2**17


class Networks(nn.Module):
    """A state ``x`` is a vector that begins with the achieved goal."""

    hidden: tuple[int, ...]
    actions: int

    def setup(self) -> None:
        self.d, self.f, self.pi = MLP(self.hidden), MLP(self.hidden), MLP(self.hidden)

    def log_distance(self, x: jax.Array, goal: jax.Array) -> jax.Array:
        """Return ``log(1 + D)``."""
        return self.d(_pair(x, goal), 1)[:, 0]

    def change(self, x: jax.Array, action: jax.Array) -> jax.Array:
        return self.f(jnp.c_[x, action], x.shape[1])

    def drive(self, x: jax.Array, goal: jax.Array) -> jax.Array:
        """Return the action, before ``tanh`` bounds it."""
        return self.pi(_pair(x, goal), self.actions)

    def __call__(self, x: jax.Array, goal: jax.Array) -> jax.Array:
        return self.log_distance(x + self.change(x, self.drive(x, goal)), goal)


class DistanceState(NamedTuple):
    """``moments`` are those of states, and ``changes`` those of their change in one step."""

    params: Tree
    optimizer: Tree
    moments: Moments
    changes: Moments
    bridges: jax.Array


class DistanceActor(Learner[DistanceSettings]):
    r"""Learns :math:`D(s, g) = 1 + D(s', g)`, and minimises :math:`D(f(s, \pi(s, g)), g)`."""

    def __init__(self, settings: DistanceSettings, factory: EnvFactory) -> None:
        super().__init__(settings, factory)
        self.require_goals_and_bounded_actions()
        parts: Any = self.encoding.space
        if not all(isinstance(part, spaces.Box) for part in parts.values()):
            raise ShapingError(
                f"agent=distance predicts observations, so each part must be a Box, unlike in "
                f"{parts}. Use another agent, with shaping=goal_distance."
            )
        self._keys = ACHIEVED, *sorted(parts.keys() - {ACHIEVED, DESIRED})
        self._sizes = [math.prod(parts[key].shape) for key in self._keys]
        self._network = Networks(settings.hidden, math.prod(self.action_space.shape or ()))

    def first_steps(self) -> Steps:
        return Steps.blank(self.encoding.space, self.action_space, self.settings.buffer_size)

    def init(self, key: jax.Array) -> DistanceState:
        own, x = self.settings, jnp.zeros((1, sum(self._sizes)))
        params, moments = self._network.init(key, x, self._goal(x)), Moments.create(x.shape[1:])
        optimizer = optax.adam(own.learning_rate).init(params)
        return DistanceState(params, optimizer, moments, moments, x.repeat(own.bridges, axis=0))

    def learn(
        self, state: DistanceState, steps: Steps, batches: jax.Array, key: jax.Array
    ) -> tuple[DistanceState, Metrics]:
        keys, drawn = jax.random.split(key, len(batches) + 1), steps.at(batches.ravel())
        here, there = self._vector(drawn.obs), self._vector(drawn.next_obs)
        state = state._replace(
            moments=state.moments.update(here),
            changes=state.changes.update(there - here),
            bridges=here[jax.random.randint(keys[0], (self.settings.bridges,), 0, len(here))],
        )

        def loss(params: Tree, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
            return jnp.array([*self._losses(params, state, steps, *batch).values()]).sum()

        adam, carry = optax.adam(self.settings.learning_rate), (state.params, state.optimizer)
        (params, optimizer), _ = minimize(loss, adam, carry, (batches, keys[1:]))
        losses = self._losses(state.params, state, steps, batches[0], keys[1])
        return state._replace(params=params, optimizer=optimizer), losses

    def blank_memory(self, state: DistanceState) -> dict[str, jax.Array]:
        return {"bridge": jnp.zeros((1, self._sizes[0])), "steps_left": jnp.zeros(())}

    def act(
        self, state: DistanceState, memory: Tree, obs: Tree, key: jax.Array
    ) -> tuple[Tree, jax.Array]:
        x = state.moments.standardize(self._vector(obs))
        goal = self._goal(state.moments.standardize(self._vector(obs | {ACHIEVED: obs[DESIRED]})))
        if self.settings.bridges:
            away = self._network.bind(state.params).log_distance(x, memory["bridge"])[0]
            is_on_the_way = (memory["steps_left"] > 0) & (jnp.expm1(away) > ARRIVED)
            memory = optax.tree.where(is_on_the_way, memory, self._bridge(state, x, goal))
            goal = jnp.where(memory["steps_left"] > 0, memory["bridge"], goal)
        action = jnp.tanh(self._network.bind(state.params).drive(x, goal))
        action += self.settings.noise * jax.random.normal(key, action.shape)
        return memory | {"steps_left": memory["steps_left"] - 1}, self.in_bounds(action)

    def _bridge(self, state: DistanceState, x: jax.Array, goal: jax.Array) -> Tree:
        """Return the best waypoint, and the steps to it, or 0 if it saves none."""
        model, bridges = self._network.bind(state.params), state.moments.standardize(state.bridges)
        pairs = (x, goal), (x, self._goal(bridges)), (bridges, goal)
        direct, there, onward = (jnp.expm1(model.log_distance(*pair).clip(0)) for pair in pairs)
        best, helps = (there + onward).argmin(), shortcut(direct, there[None], onward) < direct
        return {"bridge": self._goal(bridges)[best][None], "steps_left": helps[0] * there[best]}

    def _losses(
        self, params: Tree, old: DistanceState, steps: Steps, rows: jax.Array, key: jax.Array
    ) -> dict[str, jax.Array]:
        """The targets come from the weights with which this round of updates began.

        ``D`` is the mean over the remembered actions. Leaning towards the best ones makes it
        shrink with the network's own errors, until it ignores the walls.
        """
        own, now, (lot, reach) = (
            self.settings,
            steps.at(rows),
            jax.random.uniform(key, (2, len(rows))),
        )
        then = steps.ahead(rows, (own.horizon**reach).astype(int) - 1)
        then = jnp.where(lot < own.random_goals, jnp.roll(rows, 1), then)
        raw = [*map(self._vector, (now.obs, now.next_obs, steps.at(then).next_obs))]
        x, after, reached = map(old.moments.standardize, raw)
        goal, is_there = self._goal(reached), lot > 1 - AT_THE_GOAL

        model, frozen = (self._network.bind(p) for p in (params, jax.lax.stop_gradient(params)))
        onward = jnp.expm1(self._network.bind(old.params).log_distance(after, goal).clip(0))
        wanted = jnp.log1p(jnp.minimum(1 + onward * (then != rows), own.horizon)) * ~is_there
        error = model.log_distance(x, jnp.where(is_there[:, None], self._goal(x), goal)) - wanted

        action = rescaled(self.action_space, now.action).reshape(len(x), -1)
        missed = model.change(x, action) - old.changes.standardize(raw[1] - raw[0])
        drive = model.drive(x, goal)
        change = old.changes.mean + old.changes.std * frozen.change(x, jnp.tanh(drive))
        predicted = frozen.log_distance(old.moments.standardize(raw[0] + change), goal)
        # Dividing by the slope of the logarithm gives far goals as much weight as near ones.
        steps_left = predicted * jax.lax.stop_gradient(
            jnp.exp(predicted.clip(0, jnp.log(own.horizon)))
        )
        return {
            "distance_loss": (error**2).mean(),
            "prediction_loss": (missed**2).mean(),
            "actor_loss": steps_left.mean() + 0.01 * squared(drive).mean(),
        }

    def _vector(self, obs: Tree) -> jax.Array:
        parts = [obs[key].reshape(-1, n) for key, n in zip(self._keys, self._sizes, strict=True)]
        return jnp.concatenate(parts, axis=1, dtype=float)

    def _goal(self, x: jax.Array) -> jax.Array:
        return x[:, : self._sizes[0]]


def _pair(x: jax.Array, goal: jax.Array) -> jax.Array:
    way = goal - x[:, : goal.shape[1]]
    return jnp.c_[jnp.broadcast_to(x, (len(way), x.shape[1])), way]
