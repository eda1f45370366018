"""What a reward-free method implements, and its policy outside training."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pydantic import Field

from agents.jax_common.env_pool import EnvFactory
from shaping.core.contract import DEFAULT_GAMMA, Metrics
from shaping.core.goals import ACHIEVED, DESIRED, has_goals
from shaping.nn.networks import Widths
from shaping.storage.recorded_steps import RecordedSteps
from shaping.storage.steps import Steps
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Positive, Size

Count = Annotated[Size, Field(le=2**12)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    """The settings that these agents share.

    Attributes:
        rollout_steps: Steps of each environment between two rounds of updates.
        updates: The gradient steps of one round.
    """

    name: ClassVar[str]
    gamma: ClassVar[float] = DEFAULT_GAMMA  # read by a run's diagnosis alone

    num_envs: Count = 4
    rollout_steps: Count = 64
    updates: Count = 128
    minibatch_size: Annotated[Count, Field(ge=2)] = 128
    learning_rate: Positive = 1e-3
    hidden: Widths = (128, 128)

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps


@dataclasses.dataclass(frozen=True, kw_only=True)
class OfflineSettings(LearnerSettings):
    """Such an agent learns from ``demonstrations`` alone, and plays only to show its progress."""

    demonstrations: Path = dataclasses.field(
        metadata={"help": "the folder of a Minari dataset, such as experiments.demonstrate makes"}
    )


S = TypeVar("S", bound=LearnerSettings)


class Learner(Generic[S]):
    """Pure functions of a state, which holds all that has been learned.

    Attributes:
        encoding: From raw observations to those that its functions read.
    """

    def __init__(self, settings: S, factory: EnvFactory) -> None:
        with factory.make() as env:
            self.raw_space, self.action_space = env.observation_space, env.action_space
        self.settings, self.encoding = settings, factory.encoding(self.raw_space)

    def first_steps(self) -> Steps:
        """Return the dataset, or else an empty replay buffer."""
        assert isinstance(self.settings, OfflineSettings)
        spaces = self.raw_space, self.encoding, self.action_space
        return RecordedSteps.episodes(self.settings.demonstrations, *spaces).steps

    def init(self, key: jax.Array) -> Tree:
        raise NotImplementedError

    def prepare(self, state: Tree, steps: Steps, key: jax.Array) -> Tree:
        """Do the work that comes once, before the first rollout."""
        return state

    def learn(
        self, state: Tree, steps: Steps, batches: jax.Array, key: jax.Array
    ) -> tuple[Tree, Metrics]:
        """Take a gradient step on each batch of rows of ``steps``."""
        raise NotImplementedError

    def blank_memory(self, state: Tree) -> Tree:
        """Return what the policy remembers at the start of an episode."""
        raise NotImplementedError

    def act(self, state: Tree, memory: Tree, obs: Tree, key: jax.Array) -> tuple[Tree, jax.Array]:
        """Return the new memory and the action, for a batch of one observation."""
        raise NotImplementedError

    @functools.cached_property
    def act_in_all(self) -> Any:
        """``act`` in a batch of environments, of which some begin an episode. It returns a key."""

        def act(
            state: Tree, memories: Tree, first: Array, obs: Tree, key: jax.Array
        ) -> tuple[Tree, jax.Array, jax.Array]:
            def one(memory: Tree, first: jax.Array, obs: Tree, key: jax.Array) -> Tree:
                blank = self.blank_memory(state)
                memory = jax.tree.map(functools.partial(jnp.where, first), blank, memory or blank)
                return self.act(state, memory, jax.tree.map(lambda x: x[None], obs), key)

            keys = jax.random.split(key, len(first) + 1)
            memories, actions = jax.vmap(one)(memories, first, obs, keys[1:])
            return memories, actions, keys[0]

        return jax.jit(act)

    def require_goals_and_bounded_actions(self) -> None:
        name, space, actions = self.settings.name, self.encoding.space, self.action_space
        if not has_goals(space):
            raise ShapingError(
                f"agent={name} needs a Dict observation with {ACHIEVED!r} and {DESIRED!r}, and "
                f"this task has {space}. Wrap it as a goal environment, or use another agent."
            )
        if not (isinstance(actions, spaces.Box) and actions.is_bounded()):
            raise ShapingError(
                f"agent={name} needs Box actions with bounds, and this task has {actions}. Use "
                "another agent, with shaping=goal_distance or shaping=pldm."
            )

    def in_bounds(self, action: jax.Array) -> jax.Array:
        """Turn a vector from -1 to 1 into a member of the Box of actions."""
        box: Any = self.action_space
        return box.low + (action.reshape(box.shape).clip(-1, 1) + 1) / 2 * (box.high - box.low)


class LearnerPolicy:
    """A ``Policy`` that acts as it did in training."""

    takes_masks, has_memory = False, True

    def __init__(self, learner: Learner[Any], state: Tree) -> None:
        self._learner, self._state = learner, state
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        self._memory = None
        if seed is not None:
            self._key = jax.random.key(seed)

    def act(self, observation: Any, action_masks: Any = None) -> Any:
        learner, first = self._learner, np.zeros(1, bool)
        obs = learner.encoding.encode([observation])
        self._memory, actions, self._key = learner.act_in_all(
            self._state, self._memory, first, obs, self._key
        )
        actions = np.asarray(actions, learner.action_space.dtype)
        return (
            actions.item() if actions.ndim == 1 and not learner.action_space.shape else actions[0]
        )

    def value(self, observation: Any) -> Any:
        raise ShapingError(f"agent={self._learner.settings.name} has no critic. Use another agent.")
