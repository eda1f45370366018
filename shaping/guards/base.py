"""The bases of the guards that work step by step."""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.features import NO_OUTCOME, Feature, Source, number, numbers
from shaping.core.outcomes import SUCCESS, UNKNOWN, outcome_if_any
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Traits
from shaping.core.upgrades import ALSO_SUCCESS, Addition
from shaping.utils.batching import select
from shaping.utils.pytree import Array, Tree

PATIENCE = 20  # episodes without one, before a warning


class EpisodeStats(NamedTuple):
    """Statistics of ``x`` over the episode's earlier steps. ``best`` starts at 0."""

    total: Array
    best: Array
    steps: Array


class StepScore(NamedTuple):
    """The inner shaper's reward ``x`` for a step, ``[B]``."""

    x: Array
    earlier: EpisodeStats

    @property
    def total(self) -> Array:
        return self.earlier.total + self.x

    @property
    def mean(self) -> Array:
        return self.total / (self.earlier.steps + 1)


class Guard(ShaperWrapper):
    """Transforms the reward ``x`` of ``inner`` into ``y``. Replay recomputes both."""

    guard: ClassVar[str]

    def transform(self, shared: Tree, score: StepScore, step: Transition) -> Array:
        raise NotImplementedError

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        """Return the guard's own part of the shared state."""
        return {}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        """Return the entries of that part which the valid steps change."""
        return {}

    def bind(self, spec: Spec) -> Self:
        self.refuse_needs(self.guard)
        return super().bind(spec).warn_of_guarantee(self.guard)

    def init(self, key: jax.Array, spec: Spec) -> State:
        own = State(self.init_shared(spec), {"earlier": _no_steps(spec.num_envs)})
        return with_inner(own, self.inner.init(key, spec))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return _with_earlier(super().reset(state, mask, obs, features), mask, _no_steps(len(mask)))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        state, record = super().remember(state, transition)
        x = self.inner.score(inner_of(state), self.seen(transition), record)
        score = StepScore(jnp.where(transition.valid, x, 0.0), earlier := state.episodic["earlier"])
        state = state.replace(shared=state.shared | self.observe(state.shared, score, transition))
        after = EpisodeStats(score.total, jnp.maximum(earlier.best, x), earlier.steps + 1)
        return _with_earlier(state, transition.valid, after), (record, earlier)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        x = super().score(state, transition, record[0])
        return jnp.asarray(self.transform(state.shared, StepScore(x, record[1]), transition))


class RewardsSeen(Addition):
    """Whether any task reward has been positive before a termination, and at one."""

    on_the_way: jax.Array
    at_the_end: jax.Array


class OutcomeGuard(Guard):
    """A guard that must know which episodes succeeded, since a termination may be a death.

    Attributes:
        success: The ``info`` key that says so on an episode's last step, or a function of that
            step's ``Transition``. By default ``info["success"]`` will also do. If no episode gives
            either, and the task rewards only terminations, a positive reward is a success.
    """

    success: Source = static(SUCCESS)

    def signals(self) -> dict[str, Tree]:
        feature = Feature(self.success, number, True, UNKNOWN, numbers, optional=True)
        if self.success != SUCCESS:
            return {"success": feature}
        return {"success": feature, ALSO_SUCCESS: outcome_if_any("success")}

    def succeeded(self, shared: Tree, step: Transition) -> Array:
        stated = _stated(step)
        inferred = self._infers(shared) & step.terminated & (step.reward > 0)
        return step.done & jnp.where(stated == UNKNOWN, inferred, stated > 0)

    def init_shared(self, spec: Spec) -> dict[str, Tree]:
        seen = RewardsSeen(jnp.array(False), jnp.array(False))
        return {"endings": jnp.zeros(2), "payments": seen}

    def observe(self, shared: Tree, score: StepScore, step: Transition) -> dict[str, Tree]:
        ended, known = step.done & step.valid, _stated(step) != UNKNOWN
        rewarded, so_far = step.valid & (step.reward > 0), shared["payments"]
        return {
            "endings": shared["endings"] + jnp.stack([ended.sum(), (ended & known).sum()]),
            "payments": RewardsSeen(
                so_far.on_the_way | (rewarded & ~step.terminated).any(),
                so_far.at_the_end | (rewarded & step.terminated).any(),
            ),
        }

    def traits(self) -> Traits:
        return super().traits().reporting(awaiting_outcome=NO_OUTCOME)

    def diagnostics(self, state: State) -> Metrics:
        ended, known = state.shared["endings"]
        inferred = self._infers(state.shared) & state.shared["payments"].at_the_end
        waiting = (ended >= PATIENCE) & (known == 0) & ~inferred
        return super().diagnostics(state) | {"awaiting_outcome": waiting}

    def _infers(self, shared: Tree) -> Array:
        is_silent = shared["endings"][1] == 0
        return is_silent & ~shared["payments"].on_the_way & (self.success == SUCCESS)


def _stated(step: Transition) -> Array:
    first = step.next_features["success"]
    return jnp.where(first == UNKNOWN, step.next_features.get(ALSO_SUCCESS, UNKNOWN), first)


def _no_steps(batch: int) -> EpisodeStats:
    return EpisodeStats(*jnp.zeros((3, batch)))


def _with_earlier(state: State, mask: Array, new: EpisodeStats) -> State:
    earlier = select(mask, new, state.episodic["earlier"])
    return state.replace(episodic=state.episodic | {"earlier": earlier})
