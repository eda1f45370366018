"""The shaper contract: what a method implements, and what wrappers and trainers may rely on.

``B`` is the number of environments and ``T`` the number of steps in a rollout.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import gymnasium as gym
import jax
import numpy as np
from flax import struct

from shaping.core.traits import Head, Traits
from shaping.utils.batching import where
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, PyTreeDataclass, Tree

Streams: TypeAlias = dict[str, Array]  # rewards by name, weights applied
Metrics: TypeAlias = dict[str, Any]  # scalars by name

DEFAULT_GAMMA = 0.99
# Members that a subclass might take for declarations, and the trait to set instead.
_TRAITS = {"kind": "stored_as", "parts": "summands"}
_TRAITS |= {name: name for name in ("discounts", "learns", "has_service")}


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a shaper is told about the environments and the agent, at set-up.

    Attributes:
        observation_space: The space of ``Transition.obs``, from which any text was removed.
        action_space: The space of ``Transition.action``.
        num_envs: The number of environments, ``B``.
        gamma: The agent's discount, or None if the user of a wrapper did not state it.
        bootstraps: Whether the agent bootstraps from ``V(s')`` when an episode is truncated.
        offers: What the trainer can supply besides transitions; see ``Traits.needs``.
        task_weight: The weight of the task reward. It is set only in the call of ``bind``.
    """

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    num_envs: int
    gamma: float | None = None
    bootstraps: bool = True
    offers: frozenset[str] = frozenset()
    task_weight: float = 1.0


class Transition(struct.PyTreeNode):
    """One step of each environment, ``[B, ...]``, or a rollout of them, ``[T, B, ...]``.

    Attributes:
        reward: The task reward.
        next_obs: The true successor of ``obs``, never the next episode's first observation.
        valid: False where a vector environment used the step to reset, so that nothing happened.
        features: The values of ``Shaper.features`` at ``obs``.
        next_features: The same at ``next_obs``.
    """

    obs: Tree
    action: Tree
    reward: Array
    next_obs: Tree
    terminated: Array
    truncated: Array
    valid: Array
    features: Tree
    next_features: Tree

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class State(struct.PyTreeNode):
    """Everything that a shaper remembers.

    Attributes:
        shared: Lifelong memory, which is saved and frozen. Its shapes do not depend on ``B``.
        episodic: The memory of each environment's current episode, ``[B, ...]``.
    """

    shared: Tree = ()
    episodic: Tree = ()


class Checklist(struct.PyTreeNode):
    """A part of the episodic state that ``experiments.play`` shows."""

    def items(self, row: int) -> list[tuple[str, bool]]:
        """Return the subgoals of one environment's episode, and whether each is reached."""
        raise NotImplementedError


class Extras(struct.PyTreeNode):
    """What the agent knows about a rollout, for ``Shaper.relabel``. Arrays are ``[T, B]``.

    Attributes:
        value: The critic's values, by value head. If a shaper needs the ``"critic"``, there is one
            for each reward stream and one for ``"task"``.
        next_value: The same at the next observation. It is not set to zero at termination.
        log_prob: The log-probability of each action under the policy that took it.
        task_reward: The task reward, after weighting and clipping.
    """

    value: Streams
    next_value: Streams
    log_prob: Array
    task_reward: Array


class Service:
    """The part of a method that cannot be compiled, such as asking a language model.

    ``Shaper.start_service`` returns one. Override the calls that you need; these do nothing.
    """

    def prepare(self, state: State) -> State:
        """Before the first step: prepare the state, unless it was restored and is ready."""
        return state

    def annotate(self, steps: Transition) -> Tree:
        """Return the ``next_features`` of ``[B]`` or ``[T, B]`` steps, ``Served`` ones too."""
        return steps.next_features

    def preview(self, state: State, rollout: Transition) -> State:
        """Before a whole rollout is scored: add what takes no waiting. Not every trainer asks."""
        return state

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        """Between rollouts: read the last one, and put finished results into the state."""
        return state, {}

    def summary(self) -> dict[str, Any]:
        """Return entries for the run's summary, as JSON data."""
        return {}

    def snapshot(self) -> Any:
        """Return what a checkpoint must hold, as JSON data."""
        return None

    def restore(self, snapshot: Any) -> None:
        """Continue from ``snapshot``."""

    def episodes(self) -> Any:
        """Return its memory of unfinished episodes, for a pickled or copied environment."""
        return None

    def resume_episodes(self, episodes: Any) -> None:
        """Continue from what ``episodes`` returned."""

    def close(self) -> None:
        """Release threads, processes and files."""


def static(
    default: Any = dataclasses.MISSING, help: str = "it is required", from_task: bool | None = None
) -> Any:
    """Declare a setting that is not a pytree leaf: a size, a switch, a text or a function.

    Args:
        default: Its default. Without one, the setting is required.
        help: What to tell a user who leaves a required setting out.
        from_task: Whether a task default of the same name, such as the task's ``goal``, replaces
            ``default``. Unless you say, it does so where ``default`` is None or missing.
    """
    metadata = {"help": help, "from_task": from_task}
    return struct.field(pytree_node=False, default=default, metadata=metadata)


class Shaper(PyTreeDataclass):
    """A reward-shaping method: its numbers, and pure functions over an explicit ``State``.

    A method implements ``score``, and only those other hooks that it needs. Wrappers and trainers
    call ``bind``, ``features``, ``init`` and ``start_service`` once, ``reset`` and ``step`` as the
    environments move, and ``relabel`` and ``update`` after each rollout. They ask ``traits`` for
    everything else. ``step``, ``streams`` and ``read_features`` are provided.

    Saved files know a method by its ``name``, or by its class's name if it sets none. To choose
    another identifier, declare it as ``class Mine(Shaper, stored_as="...")``.

    Attributes:
        name: The name of the reward stream.
    """

    name: ClassVar[str] = "shaping"
    _stored_as: ClassVar[str | None] = None

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._stored_as = stored_as
        for member in _TRAITS.keys() & vars(cls).keys() - {f.name for f in dataclasses.fields(cls)}:
            if not callable(vars(cls)[member]):
                raise ShapingError(
                    f"{cls.__name__}.{member} would be ignored. Define traits(self) instead, and "
                    f"return super().traits().replace({_TRAITS[member]}=...)."
                )

    @property
    def needs(self) -> frozenset[str]:
        """Declares ``Traits.needs``. By default a method with ``relabel`` needs rollouts."""
        return frozenset({"rollouts"} if type(self).relabel is not Shaper.relabel else ())

    @property
    def head(self) -> Head | None:
        """Declares ``Traits.head``."""
        return None

    @property
    def _runs_in_numpy(self) -> bool:
        """Whether ``step`` keeps the state, and takes NumPy arrays without calling JAX."""
        return False

    def traits(self) -> Traits:
        """Return the facts about the method. By default they follow from the hooks that it has."""
        has_service = type(self).start_service is not Shaper.start_service
        is_named = self.name != Shaper.name
        return Traits(
            name=self.name,
            stored_as=self._stored_as or (self.name if is_named else type(self).__name__),
            needs=frozenset(self.needs),
            head=self.head,
            learns=has_service or type(self).update is not Shaper.update,
            has_service=has_service,
        )

    def bind(self, spec: Spec) -> Self:
        """Return the shaper adapted to ``spec``, or raise ``ShapingError`` if it cannot be."""
        return self

    def features(self) -> Tree:
        """Return a dict of the ``Feature``s that are to be computed beside each environment."""
        return {}

    def read_features(
        self, obs: Tree, info: Mapping[str, Any] | None = None, starting: bool = False
    ) -> Tree:
        """In your own JAX loop: return the ``features`` of a batch of observations.

        ``starting`` says that they begin episodes, so that ``info`` may lack what steps report.
        """

        def read(obs: Tree, info: Mapping[str, Any]) -> Tree:
            return jax.tree.map(lambda feature: feature.read(obs, info, starting), self.features())

        return jax.vmap(read)(obs, info or {})

    def init(self, key: jax.Array, spec: Spec) -> State:
        """Return the initial state."""
        return State()

    def start_service(self, seed: int) -> Service:
        """Start the part of the method that runs as ordinary Python."""
        return Service()

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        """Clear the episodic memory where ``mask`` is true. ``obs`` starts the new episodes."""
        return state

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        """Add the valid transitions to memory. Return the state, and a record for ``score``."""
        return state, ()

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        """Return the reward ``[B]``. A replay buffer calls this too, so read no episodic state."""
        raise NotImplementedError

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        """Learn from a rollout that has already been scored."""
        return state, {}

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        """Rewrite a rollout's rewards ``[T, B]`` before advantages are computed."""
        return state, streams

    def diagnostics(self, state: State) -> Metrics:
        """Return numbers that describe the state, to be logged."""
        return {}

    def streams(self, state: State, transition: Transition, record: Tree) -> Streams:
        """Return ``score`` under its name, and zero where there was no transition."""
        reward = self.score(state, transition, record)
        if np.shape(reward) != np.shape(transition.reward):
            raise ShapingError(
                f"{type(self).__name__}.score returned shape {np.shape(reward)}, which would "
                f"broadcast. Return one reward per environment: {np.shape(transition.reward)}."
            )
        return {self.name: where(transition.valid, reward, 0.0)}

    def step(self, state: State, transition: Transition) -> tuple[State, Streams, Tree]:
        """Remember ``[B]`` transitions and score them; return the state, rewards and record."""
        state, record = self.remember(state, transition)
        return state, self.streams(state, transition, record), record
