"""The shaper contract: what a method implements, and what every adapter may rely on.

``B`` is the number of environments and ``T`` the number of steps in a rollout.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import gymnasium as gym
import jax
import jax.numpy as jnp
from flax import struct

from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, PyTreeDataclass, Tree
from shaping.utils.settings import Fraction

Streams: TypeAlias = dict[str, Array]  # rewards by name, weights applied
Metrics: TypeAlias = dict[str, Any]  # scalars by name

DEFAULT_GAMMA = 0.99


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a shaper may know about its surroundings.

    Attributes:
        observation_space: The space of ``Transition.obs``, which holds no text.
        action_space: The space of ``Transition.action``.
        num_envs: ``B``.
        gamma: The learner's discount, or None if the user of a wrapper did not state it.
        bootstraps: Whether the learner adds ``V(s')`` when a time limit cuts an episode.
        offers: What the adapter can serve beyond transitions; see ``Shaper.needs``.
        task_weight: What the learner multiplies the task's reward by. Only ``bind`` is told.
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
        reward: The task's own reward.
        next_obs: The true successor of ``obs``, never the next episode's first observation.
        valid: False where an environment only reset, which is no transition.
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
        shared: Outlives episodes and does not depend on ``B``. It is what is saved and frozen.
        episodic: Belongs to each environment's current episode.
    """

    shared: Tree = ()
    episodic: Tree = ()


class Checklist(struct.PyTreeNode):
    """A part of the episodic state that ``experiments.play`` shows."""

    def items(self, row: int) -> list[tuple[str, bool]]:
        """Return what one environment's episode is to achieve, and whether it has."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Head:
    """How a learner that gives a stream a value head of its own adds that stream up.

    Attributes:
        gamma: The discount, by default the task's.
        episodic: Whether returns stop at an episode's end, as by default, or run on into the next.
    """

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    gamma: Fraction | None = None
    episodic: bool | None = None


class Extras(struct.PyTreeNode):
    """The learner's view of a rollout, each ``[T, B]``.

    Attributes:
        value: By head. If a shaper needs the ``"critic"``, each stream has one, and so does the
            ``"task"`` alone.
        next_value: The same at the true successor. It is not zeroed at termination.
        task_reward: The task's reward, as weighted and clipped for the learner.
    """

    value: Streams
    next_value: Streams
    log_prob: Array
    task_reward: Array


class Service:
    """Work that cannot be compiled, such as asking a language model. This one does none."""

    def prepare(self, state: State) -> State:
        """Do what must precede the first step, unless what was restored has it done."""
        return state

    def annotate(self, steps: Transition) -> Tree:
        """Return the ``next_features`` of ``[B]`` or ``[T, B]`` steps, with the ``Served`` ones."""
        return steps.next_features

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        """Between rollouts: read the last one, and hand finished results to the state."""
        return state, {}

    def summary(self) -> dict[str, Any]:
        """Return what a closing report should say, as JSON data."""
        return {}

    def snapshot(self) -> Any:
        """Return what a checkpoint must hold, as JSON data."""
        return None

    def restore(self, snapshot: Any) -> None:
        """Continue from ``snapshot``."""

    def episodes(self) -> Any:
        """Return what it knows of the episodes under way, which a copy needs and a file not."""
        return None

    def resume_episodes(self, episodes: Any) -> None:
        """Continue from what ``episodes`` returned."""

    def close(self) -> None:
        """Release threads, processes and files."""


def static(default: Any = dataclasses.MISSING, help: str = "it is required") -> Any:
    """Declare a setting that is no pytree leaf: a size, a switch, a text or a function."""
    return struct.field(pytree_node=False, default=default, metadata={"help": help})


class Shaper(PyTreeDataclass):
    """A reward-shaping method: its numbers, and pure functions over an explicit ``State``.

    A method implements ``score``, and only those other hooks that it needs. Adapters call
    ``bind``, ``features``, ``init`` and ``start_service`` once, ``reset`` and ``step`` as the
    environments move, and ``relabel`` and ``update`` after each rollout.

    Attributes:
        name: The name of the reward stream.
    """

    name: ClassVar[str] = "shaping"

    @property
    def needs(self) -> frozenset[str]:
        """What it needs beyond transitions: ``"rollouts"``, ``"critic"`` or ``"gradients"``."""
        return frozenset({"rollouts"} if type(self).relabel is not Shaper.relabel else ())

    @property
    def kind(self) -> str:
        """What a saved state must have come from."""
        return type(self).__name__

    @property
    def discounts(self) -> frozenset[float]:
        """The discounts that it takes the learner to have, once it is bound."""
        return frozenset()

    @property
    def head(self) -> Head | None:
        """The value head that it wants for its stream, from a learner that can give one."""
        return None

    @property
    def parts(self) -> dict[str, "Shaper"]:
        """The shaper behind each stream."""
        return {self.name: self}

    @property
    def has_service(self) -> bool:
        return type(self).start_service is not Shaper.start_service

    @property
    def learns(self) -> bool:
        """Whether adapters must collect rollouts, for ``update`` or for a service."""
        return type(self).update is not Shaper.update or self.has_service

    def bind(self, spec: Spec) -> Self:
        """Return the shaper fitted to ``spec``, or refuse one that it cannot work with."""
        return self

    def features(self) -> Tree:
        """Name the ``Feature``s that must be computed beside each environment."""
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
        """Make the state."""
        return State()

    def start_service(self, seed: int) -> Service:
        """Start the host-side half of the method."""
        return Service()

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        """Start episodes where ``mask``: clear episodic memory, and show it the first ``obs``."""
        return state

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        """Advance memory by the valid transitions; return a record of what history contributed."""
        return state, ()

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        """Return the reward ``[B]``. Replay calls it again later, so it reads no episodic state."""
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
        """Describe the state, for logs."""
        return {}

    def streams(self, state: State, transition: Transition, record: Tree) -> Streams:
        """Return ``score`` under its name, and zero where there was no transition."""
        reward = self.score(state, transition, record)
        if jnp.shape(reward) != jnp.shape(transition.reward):
            raise ShapingError(
                f"{type(self).__name__}.score returned shape {jnp.shape(reward)}, which would "
                f"broadcast. Return one reward an environment: {jnp.shape(transition.reward)}."
            )
        return {self.name: jnp.where(transition.valid, reward, 0.0)}

    def step(self, state: State, transition: Transition) -> tuple[State, Streams, Tree]:
        """Remember ``[B]`` transitions and score them; return the state, rewards and record."""
        state, record = self.remember(state, transition)
        return state, self.streams(state, transition, record), record
