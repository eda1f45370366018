"""Rewards that are designed from the task's table of transitions."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from shaping.core.contract import Metrics, Service, Spec, State, Streams, Transition, static
from shaping.core.discounting import agreed_gamma
from shaping.core.frozen import Learned
from shaping.core.mdp import MDP
from shaping.core.traits import Traits
from shaping.methods.learned.designs import Teacher
from shaping.methods.learned.explors import recent_shares
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Fraction, Natural, Positive, SweepRange


class Designed(Learned):
    """Adds the design minus the expected task reward, so that the agent receives the design.

    Attributes:
        task: Makes the environment, which has a table ``P`` as Gymnasium's toy-text tasks do.
        limit: The largest size of a reward, by default that of the task's.
        gamma: The agent's discount.
    """

    task: Callable[[], gym.Env[Any, Any]] = static(help="a function that makes a tabular task")
    limit: Positive | None = static(None)
    gamma: Fraction | None = static(None)

    def traits(self) -> Traits:
        traits = super().traits().assuming(self.gamma, policy_invariant=True)
        return traits.replace(replaces_task_reward=True)

    def bind(self, spec: Spec) -> Self:
        table = [*map(gym.spaces.Discrete, self._mdp().reward.shape)]
        if [spec.observation_space, spec.action_space] != table:
            raise ShapingError(
                f"{self.name}'s table is for the states {table[0]} and the actions {table[1]}. "
                "Shape the environment that its task makes."
            )
        return self.replace(gamma=agreed_gamma(self.name, self.gamma, spec.gamma))

    def init(self, key: jax.Array, spec: Spec) -> State:
        sizes: Any = spec.observation_space, spec.action_space
        blank = jnp.zeros([int(space.n) for space in sizes])
        policy = blank + 1 / blank.shape[1]
        return State({"bonus": blank, "policy": policy, "designs": jnp.int32(0)})

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return state.shared["bonus"][transition.obs, transition.action]

    def start_service(self, seed: int) -> Service:
        mdp: MDP = self._mdp()
        limit = self.limit or float(abs(mdp.reward).max()) or 1.0
        assert self.gamma is not None
        return _DesignService(self, Teacher(mdp, self.gamma, limit))

    def design(self, teacher: Teacher, policy: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _mdp(self) -> MDP:
        with self.task() as env:
            return MDP.of(env)


class ExpRD(Designed, stored_as="ExpRD"):
    """Explicable reward design (Devidze, Radanovic, Kamalaruban and Singla, 2021).

    Attributes:
        budget: How many states are rewarded, beyond those that the task rewards.
        horizons: An agent that looks only this far ahead should still see the best action.
    """

    name = "exprd"

    budget: Annotated[Natural, SweepRange(1, 30)] = static(15)
    horizons: Annotated[
        tuple[Annotated[Natural, Field(le=1000)], ...], Field(min_length=1, max_length=16)
    ] = static((1, 4, 8, 16, 32))

    def design(self, teacher: Teacher, policy: np.ndarray) -> np.ndarray:
        return teacher.explicable(self.budget, self.horizons)[0]


class ExpAdaRD(Designed, stored_as="ExpAdaRD"):
    """A design for the agent's present policy (Devidze, Kamalaruban and Singla, 2024).

    It is made again after each rollout, from the agent's recent actions.
    """

    name = "expadard"

    def design(self, teacher: Teacher, policy: np.ndarray) -> np.ndarray:
        return teacher.adaptive(policy)


class _DesignService(Service):
    def __init__(self, method: Designed, teacher: Teacher) -> None:
        self._method, self._teacher = method, teacher

    def prepare(self, state: State) -> State:
        return state if state.shared["designs"] else self._design(state, state.shared["policy"])

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        if not isinstance(self._method, ExpAdaRD):
            return state, {}
        taken = np.zeros(state.shared["policy"].shape)
        np.add.at(taken, (rollout.obs, rollout.action), rollout.valid)
        return self._design(state, recent_shares(np.asarray(state.shared["policy"]), taken)), {}

    def _design(self, state: State, policy: Any) -> State:
        design = self._method.design(self._teacher, np.asarray(policy, float))
        tables = {"bonus": design - self._teacher.mdp.reward, "policy": policy}
        tables = {name: jnp.array(table, jnp.float32) for name, table in tables.items()}
        return State(tables | {"designs": state.shared["designs"] + 1})
