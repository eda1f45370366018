"""A learned reward, taken out of the run that learned it."""

import dataclasses
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from gymnasium import Space

from shaping.core.combinators import Composite
from shaping.core.contract import Shaper, Spec, State, Transition, static
from shaping.core.features import Feature, traceable
from shaping.core.traits import Traits
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding, default_encoding, outline

GAMMA_TOLERANCE = 1e-3  # so that a discount may be copied from a log
PATIENCE = 10  # rollouts with nothing to learn from, before the run says so


class Learned(Shaper):
    """A reward that lies wholly in the shared state, and so can be ``Frozen``."""

    def for_export(self) -> Self:
        """Return the method without any part that makes sense only while it learns."""
        return self

    def discount(self, state: State) -> jax.Array | None:
        """Return the discount that was learned with it, if one was."""
        return None


def check_task_reward(shaper: Shaper, is_whole: bool) -> None:
    """A method that subtracts the task reward needs the trainer to receive all of that reward."""
    for name, stream in shaper.traits().streams.items():
        if stream.replaces_task_reward and not is_whole:
            raise ShapingError(
                f"{name} subtracts the task reward from its own, which would then count against "
                "the agent. Set task_weight=1, and do not clip the task reward."
            )


def check_discount(shaper: Shaper, gamma: float | None) -> None:
    """A reward that was learned together with a discount needs an agent with that discount."""
    for part in jax.tree.leaves(shaper, is_leaf=lambda part: isinstance(part, Frozen)):
        if isinstance(part, Frozen) and part.strict and not part.agrees_with(gamma):
            raise ShapingError(
                f"This reward was learned together with the discount {part.gamma:.6g}, but the "
                f"agent uses {gamma}. Give the agent and shaping.wrap gamma=reward.gamma, or "
                "pass reward.replace(strict=False) to keep yours."
            )


class Frozen(Composite):
    """The reward of ``method`` with the state ``shared``, which no longer changes.

    Attributes:
        encoding: From raw observations to those that ``method`` was trained on.
        observation_space, action_space: The raw ones that it was trained on.
        task_weight: The weight that the task reward had while it was learned.
        strict: Whether it refuses an agent whose discount is not its ``gamma``.
    """

    name: ClassVar[str] = "learned"

    method: Learned
    shared: Tree
    encoding: Encoding = static()
    observation_space: Space[Any] = static()
    action_space: Space[Any] = static()
    task_weight: float = static(1.0)
    strict: bool = static(True)

    @property
    def gamma(self) -> float | None:
        """The discount that was learned with the reward, if one was."""
        discount = self.method.discount(State(self.shared))
        return None if discount is None else float(discount)

    def traits(self) -> Traits:
        method = self.method.traits()
        stored_as = f"Frozen({method.stored_as})"
        return method.replace(
            name=self.name, stored_as=stored_as, needs=frozenset(), learns=False, has_service=False
        )

    def agrees_with(self, gamma: float | None) -> bool:
        """Whether an agent's discount is the learned one, if both are known."""
        own = self.gamma
        return own is None or gamma is None or abs(own - gamma) <= GAMMA_TOLERANCE

    def bind(self, spec: Spec) -> Self:
        if spec.action_space != self.action_space:
            raise ShapingError(
                f"This reward was learned for the actions {self.action_space}, not "
                f"{spec.action_space}. Use it on the task that it was learned on."
            )
        raw = default_encoding(self.observation_space).space
        if outline(spec.observation_space) not in map(outline, (raw, self.encoding.space)):
            raise ShapingError(
                f"This reward was learned for the observations {raw}, not "
                f"{spec.observation_space}. Use it on the task that it was learned on."
            )
        check_discount(self, spec.gamma)
        self.method.bind(dataclasses.replace(spec, observation_space=self.encoding.space))
        return self

    def features(self) -> Tree:
        return {"obs": Feature(self._read, lambda obs: obs), "method": self.method.features()}

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return state, self.method.remember(*self._as_in_training(transition))[1]

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.method.score(*self._as_in_training(transition), record)

    @traceable
    def _read(self, obs: Any) -> Tree:
        return jax.tree.map(lambda x: x[0], self.encoding.encode_one(obs))

    def _as_in_training(self, step: Transition) -> tuple[State, Transition]:
        here, there = step.features, step.next_features
        step = step.replace(obs=here["obs"], features=here["method"])
        step = step.replace(next_obs=there["obs"], next_features=there["method"])
        return State(jax.tree.map(jnp.asarray, self.shared)), step
