"""A potential from a learned count of the steps to a goal."""

from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from gymnasium import Space, spaces

from shaping.core.contract import Metrics, Shaper, Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma, bootstrap_flags, difference, is_final
from shaping.core.goals import ACHIEVED, DESIRED, encoded_target, without
from shaping.core.traits import Traits
from shaping.nn import normalizing
from shaping.nn.encoders import Encoder
from shaping.nn.optimize import minimize
from shaping.utils.batching import select
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction, Natural, Positive, Size
from shaping.utils.spaces import zeros


class DistanceNetwork(nn.Module):
    """Maps ``N`` observations and goals to log-distances ``[N, actions]``."""

    space: Space[Any]
    actions: int = 1
    first_action: int = 0

    @nn.compact
    def __call__(self, obs: Tree, goal: Tree) -> jax.Array:
        encode = Encoder(self.space, name="Encoder_0")
        here, there = encode(obs), encode(goal)
        x = jnp.concatenate([here, there - here], axis=1)
        for _ in range(2):
            x = nn.relu(nn.Dense(128)(x))
        return nn.Dense(self.actions, kernel_init=nn.initializers.zeros)(x)


class GoalDistanceState(struct.PyTreeNode):
    """The model of ``D``.

    Attributes:
        bridges: Observations from the last rollout, through which a route may be shorter.
        version: How many updates it has had.
    """

    params: Tree
    optimizer: Tree
    statistics: Tree
    bridges: Tree
    version: jax.Array
    network: DistanceNetwork = static()


class GoalDistance(Shaper, stored_as="GoalDistance"):
    r"""A potential from a learned distance to ``target`` (after Jiang and Qin, 2020).

    .. math:: \Phi(s) = -w \, D(s, \text{target}) / H, \quad D(s, a, g) = 1 + \min_{a'} D(s', a', g)

    ``D`` learns in hindsight, with later observations of an episode as goals, and is zero at the
    goal. Unless actions are Discrete, it is the length of the present policy's route. Each step
    subtracts the same potential that the previous step added, so the reward stays policy-invariant
    while ``D`` learns (Devlin and Kudenko, 2012).

    Attributes:
        target: An observation at the goal. Leave it out for a goal environment, in which ``D`` is
            the distance to each episode's ``desired_goal``.
        horizon: ``H``, at which distances are capped.
        gamma: The agent's discount. By default the runner's or ``wrap``'s, or else 0.99.
        bridges: How many recent observations to try as waypoints, at each step.
        updates: Gradient steps after each rollout.
    """

    name = "goal_distance"

    target: Any = None
    weight: Finite = 1.0
    horizon: Positive = 200.0
    gamma: Fraction | None = None
    learning_rate: Positive = 1e-3
    bridges: Natural = static(0)
    updates: Size = static(16)
    batch_size: Size = static(256)

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma, policy_invariant=True)

    def bind(self, spec: Spec) -> Self:
        gamma = agreed_gamma("goal_distance", self.gamma, spec.gamma)
        target = encoded_target(self.name, self.target, spec.observation_space)
        return self.replace(target=target, gamma=gamma)

    def init(self, key: jax.Array, spec: Spec) -> State:
        space, actions = spec.observation_space, spec.action_space
        network = DistanceNetwork(space)
        if isinstance(actions, spaces.Discrete):
            network = DistanceNetwork(space, int(actions.n), int(actions.start))
        params = network.init(key, zeros(space, 1), zeros(space, 1))
        first = (
            jax.tree.map(lambda x: x[0], zeros(space, 1)) if self.target is None else self.target
        )
        bridges = jax.tree.map(lambda x: jnp.repeat(x[None], self.bridges, 0), first)
        adam, statistics = optax.adam(self.learning_rate), normalizing.init_statistics(space)
        model = GoalDistanceState(
            params, adam.init(params), statistics, bridges, jnp.int32(0), network
        )
        episodic = {"bootstraps": bootstrap_flags(spec), "credited": jnp.zeros(spec.num_envs)}
        return State(model, episodic)

    def potential(self, model: GoalDistanceState, obs: Tree) -> jax.Array:
        r"""Return :math:`\Phi / w` ``[B]``."""
        target = jax.tree.map(lambda x: x[None], self.target)
        if self.target is None:
            distance = self._distance(model, obs, target := obs[DESIRED])
        else:
            distance = self._between(model, obs, target)[:, 0]
        if self.bridges:
            to_bridges = self._between(model, obs, self._as_goal(model.bridges))
            onward = self._between(model, model.bridges, target).T
            distance = shortcut(distance, to_bridges, onward)
        return -distance / self.horizon

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return self._store_potential(state, mask, obs)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        final = is_final(transition, state.episodic["bootstraps"])
        version = jnp.full(final.shape, state.shared.version)
        record: Tree = final, state.episodic["credited"], version
        record += (transition.obs[DESIRED],) if self.target is None else ()
        return self._store_potential(state, transition.valid, transition.next_obs), record

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        (final, credited, version, *goal), model = record, state.shared
        # In replay the model or the goal has changed since, so both potentials are computed afresh.
        holds = version == model.version
        holds &= _same(goal[0], transition.obs[DESIRED]) if goal else True
        here = jnp.where(holds, credited, self.potential(model, transition.obs))
        there = self.potential(model, transition.next_obs)
        return self.weight * difference(here, there, final, self.gamma)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        statistics = normalizing.observe(rollout.obs, state.shared.statistics, rollout.valid)
        old: GoalDistanceState = state.shared.replace(statistics=statistics)

        def loss(params: Tree, key: jax.Array) -> jax.Array:
            steps, goals = _hindsight(rollout, key, self.batch_size)
            goals = self._as_goal(goals)
            dead_end = steps.terminated & ~_same(self._as_goal(steps.next_obs), goals)
            onward = jnp.where(dead_end, self.horizon, self._distance(old, steps.next_obs, goals))
            wanted = jnp.log(jnp.minimum(1 + onward, self.horizon))
            logs = _log_distances(old.replace(params=params), *self._pair(steps.obs, goals))
            taken = steps.action - old.network.first_action if logs.shape[1] > 1 else 0
            return (steps.valid * (logs[jnp.arange(len(logs)), taken] - wanted) ** 2).mean()

        keys, adam = jax.random.split(key, self.updates + 1), optax.adam(self.learning_rate)
        (params, optimizer), losses = minimize(loss, adam, (old.params, old.optimizer), keys[1:])
        steps, _ = _hindsight(rollout, keys[0], self.bridges)
        bridges = select(steps.valid, steps.obs, old.bridges)
        model = old.replace(
            params=params, optimizer=optimizer, bridges=bridges, version=old.version + 1
        )
        return state.replace(shared=model), {"loss": losses.mean()}

    def _store_potential(self, state: State, mask: jax.Array, obs: Tree) -> State:
        credited = jnp.where(mask, self.potential(state.shared, obs), state.episodic["credited"])
        return state.replace(episodic=state.episodic | {"credited": credited})

    def _as_goal(self, obs: Tree) -> Tree:
        return obs[ACHIEVED] if self.target is None else obs

    def _pair(self, obs: Tree, goals: Tree) -> tuple[Tree, Tree]:
        """Return the two observations that the network compares. Neither shows a desired goal."""
        if self.target is not None:
            return obs, goals
        here = without(obs, DESIRED)
        return here, here | {ACHIEVED: goals}

    def _distance(self, model: GoalDistanceState, obs: Tree, goals: Tree) -> jax.Array:
        """Return ``D`` ``[N]``, from each observation to its own goal."""
        obs, goals = self._pair(obs, goals)
        steps = jnp.exp(_log_distances(model, obs, goals).min(axis=1))
        return jnp.where(_same(obs, goals), 0.0, jnp.clip(steps, 1, self.horizon))

    def _between(self, model: GoalDistanceState, obs: Tree, goals: Tree) -> jax.Array:
        """Return ``D`` ``[N, M]``, from each observation to each goal."""

        def to(goal: Tree) -> jax.Array:
            like = self._as_goal(obs)
            same_goal = jax.tree.map(lambda g, x: jnp.broadcast_to(g, x.shape), goal, like)
            return self._distance(model, obs, same_goal)

        return jax.vmap(to, out_axes=1)(goals)


def shortcut(direct: jax.Array, to_bridges: jax.Array, onward: jax.Array) -> jax.Array:
    """Return the distances ``[N]`` through the best of ``M`` bridges, where it saves a step."""
    through = (to_bridges + onward).min(axis=1)
    return jnp.where(through <= direct - 1, through, direct)


def _log_distances(model: GoalDistanceState, obs: Tree, goals: Tree) -> jax.Array:
    inputs = (normalizing.standardize(x, model.statistics) for x in (obs, goals))
    return jnp.asarray(model.network.apply(model.params, *inputs))


def _same(obs: Tree, goals: Tree) -> jax.Array:
    equal = jax.tree.map(lambda x, y: (x == y).reshape(len(x), -1).all(axis=1), obs, goals)
    return jnp.all(jnp.array(jax.tree.leaves(equal)), axis=0)


def _hindsight(rollout: Transition, key: jax.Array, size: int) -> tuple[Transition, Tree]:
    """Draw steps, each with a goal that its episode reached later, and usually soon."""
    length, batch = rollout.valid.shape
    when, where, reach = jax.random.uniform(key, (3, size))
    t, b = (when * length).astype(int), (where * batch).astype(int)
    ends = jnp.where(rollout.done, jnp.arange(length)[:, None], length - 1)
    last = jax.lax.cummin(ends, reverse=True)[t, b]
    later = jnp.minimum(t + (length**reach).astype(int) - 1, last)
    steps = jax.tree.map(lambda x: x[t, b], rollout)
    return steps, jax.tree.map(lambda x: x[later, b], rollout.next_obs)
