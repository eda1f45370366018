"""Planning with latent dynamics (Sobal et al., 2025)."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from pydantic import Field

from agents.jax_common.env_pool import EnvFactory
from agents.reward_free.learner import Count, Learner, OfflineSettings
from shaping.core.contract import Metrics
from shaping.methods.potentials.pldm import PLDM, WorldModel
from shaping.nn.latent_dynamics import LatentDynamics
from shaping.nn.networks import Widths
from shaping.storage.steps import Steps
from shaping.utils.pytree import Tree
from shaping.utils.settings import Positive

HELD = 8  # steps for which a plan's noise stays the same, so that it leads somewhere


@dataclasses.dataclass(frozen=True, kw_only=True)
class PLDMSettings(OfflineSettings):
    """Each step, the planner tries ``samples`` plans of ``horizon`` steps."""

    name: ClassVar[str] = "pldm"

    num_envs: Count = 1
    rollout_steps: Count = 256
    updates: Count = 500
    minibatch_size: Annotated[Count, Field(ge=2)] = PLDM.batch_size
    learning_rate: Positive = PLDM.learning_rate
    hidden: Widths = PLDM.hidden
    dimension: Annotated[Count, Field(ge=2)] = PLDM.dimension
    samples: Count = 256
    horizon: Count = 32
    temperature: Positive = 0.005


class PlannerState(NamedTuple):
    model: WorldModel
    optimizer: Tree


def improved(
    plan: jax.Array,
    cost: Callable[[jax.Array], jax.Array],
    key: jax.Array,
    samples: int,
    temperature: float,
) -> jax.Array:
    """Take one step of MPPI from ``plan`` ``[T, A]``. ``cost`` maps ``[T, N, A]`` to ``[N]``."""
    noise = jax.random.normal(key, (-(-len(plan) // HELD), samples, plan.shape[1]))
    spreads = jnp.linspace(0, 2, samples)[:, None]  # so the old plan, near ones and new ones
    plans = (plan[:, None] + spreads * noise.repeat(HELD, axis=0)[: len(plan)]).clip(-1, 1)
    return jnp.einsum("n,tna->ta", jax.nn.softmax(-cost(plans) / temperature), plans)


class Planner(Learner[PLDMSettings]):
    """Takes the first action of the plan that stays nearest to the goal, in the latent space."""

    def __init__(self, settings: PLDMSettings, factory: EnvFactory) -> None:
        super().__init__(settings, factory)
        self.require_goals_and_bounded_actions()

    def init(self, key: jax.Array) -> PlannerState:
        own, spaces = self.settings, (self.encoding.space, self.action_space)
        model = WorldModel.create(key, LatentDynamics(*spaces, own.hidden, own.dimension, True))
        return PlannerState(model, optax.adam(own.learning_rate).init(model.params))

    def prepare(self, state: PlannerState, steps: Steps, key: jax.Array) -> PlannerState:
        return state._replace(model=state.model.measuring(steps))

    def learn(
        self, state: PlannerState, steps: Steps, batches: jax.Array, key: jax.Array
    ) -> tuple[PlannerState, Metrics]:
        learned = state.model.trained(self.settings.learning_rate, state.optimizer, steps, batches)
        return PlannerState(*learned), state.model.losses(steps, batches[0])

    def blank_memory(self, state: PlannerState) -> dict[str, jax.Array]:
        return {
            "plan": jnp.zeros((self.settings.horizon, math.prod(self.action_space.shape or ())))
        }

    def act(
        self, state: PlannerState, memory: Tree, obs: Tree, key: jax.Array
    ) -> tuple[Tree, jax.Array]:
        model, own = state.model, self.settings

        def cost(plans: jax.Array) -> jax.Array:
            start = model.encode(obs).repeat(own.samples, axis=0)
            _, path = jax.lax.scan(lambda z, action: (model.predict(z, action),) * 2, start, plans)
            return model.squared_distance(path, obs).mean(axis=0)

        plan = improved(memory["plan"], cost, key, own.samples, own.temperature)
        return {"plan": jnp.roll(plan, -1, axis=0).at[-1].set(0)}, self.in_bounds(plan[0])
