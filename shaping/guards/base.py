"""What the guards that pay step by step share: a tally of the episode, and its outcome."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.features import NO_OUTCOME, Feature, Source, number, numbers
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Traits
from shaping.core.upgrades import ALSO_SUCCESS, Addition
from shaping.utils.batching import select
from shaping.utils.pytree import Array, Tree

SUCCESS = "is_success"
UNKNOWN = -1.0  # an outcome that `info` does not state
PATIENCE = 20  # episodes without one, before the run says so


class Earlier(NamedTuple):
    """Of ``x`` in the episode before this step. ``best`` starts at 0."""

    total: Array
    best: Array
    steps: Array


class Score(NamedTuple):
    """What the guarded shaper would pay for a step, ``[B]``."""

    x: Array
    earlier: Earlier

    @property
    def total(self) -> Array:
        return self.earlier.total + self.x

    @property
    def mean(self) -> Array:
        return self.total / (self.earlier.steps + 1)


class Guard(ShaperWrapper):
    """Pays ``y`` in place of the ``x`` of ``inner``. Replay recomputes both."""

    guard: ClassVar[str]

    def pay(self, shared: Tree, score: Score, step: Transition) -> Array:
        raise NotImplementedError

    def blank(self, spec: Spec) -> dict[str, Tree]:
        """Return its own part of the shared state."""
        return {}

    def note(self, shared: Tree, score: Score, step: Transition) -> dict[str, Tree]:
        """Return the entries of that part which the valid steps change."""
        return {}

    def bind(self, spec: Spec) -> Self:
        self.refuse_needs(self.guard)
        return super().bind(spec).warn_of_guarantee(self.guard)

    def init(self, key: jax.Array, spec: Spec) -> State:
        own = State(self.blank(spec), {"earlier": Earlier(*jnp.zeros((3, spec.num_envs)))})
        return with_inner(own, self.inner.init(key, spec))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        state = super().reset(state, mask, obs, features)
        return _with_earlier(state, mask, Earlier(*jnp.zeros((3, len(mask)))))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        state, record = super().remember(state, transition)
        x = self.inner.score(inner_of(state), self.seen(transition), record)
        score = Score(jnp.where(transition.valid, x, 0.0), earlier := state.episodic["earlier"])
        state = state.replace(shared=state.shared | self.note(state.shared, score, transition))
        after = Earlier(score.total, jnp.maximum(earlier.best, x), earlier.steps + 1)
        return _with_earlier(state, transition.valid, after), (record, earlier)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        x = super().score(state, transition, record[0])
        return jnp.asarray(self.pay(state.shared, Score(x, record[1]), transition))


class Payments(Addition):
    """Whether the task has ever paid above zero for a step that went on, and for a termination."""

    on_the_way: jax.Array
    at_the_end: jax.Array


class OutcomeGuard(Guard):
    """A guard that must know which episodes succeeded, since a termination may be a death.

    Attributes:
        success: The ``info`` key that says so on an episode's last step, or a function of that
            step's ``Transition``. By default ``info["success"]`` will also do. If no episode gives
            either, and the task pays for nothing but a termination, such a payment is a success.
    """

    success: Source = static(SUCCESS)

    def signals(self) -> dict[str, Tree]:
        feature = Feature(self.success, number, True, UNKNOWN, numbers, optional=True)
        if self.success != SUCCESS:
            return {"success": feature}
        also = Feature("success", _outcome_if_any, True, UNKNOWN, optional=True)
        return {"success": feature, ALSO_SUCCESS: also}

    def succeeded(self, shared: Tree, step: Transition) -> Array:
        stated = _stated(step)
        inferred = self._infers(shared) & step.terminated & (step.reward > 0)
        return step.done & jnp.where(stated == UNKNOWN, inferred, stated > 0)

    def blank(self, spec: Spec) -> dict[str, Tree]:
        return {"endings": jnp.zeros(2), "payments": Payments(jnp.array(False), jnp.array(False))}

    def note(self, shared: Tree, score: Score, step: Transition) -> dict[str, Tree]:
        ended, known = step.done & step.valid, _stated(step) != UNKNOWN
        paid, so_far = step.valid & (step.reward > 0), shared["payments"]
        return {
            "endings": shared["endings"] + jnp.stack([ended.sum(), (ended & known).sum()]),
            "payments": Payments(
                so_far.on_the_way | (paid & ~step.terminated).any(),
                so_far.at_the_end | (paid & step.terminated).any(),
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


def _outcome_if_any(value: Any) -> Array:
    """Nobody named this key, so it may hold something else."""
    try:
        return number(value)
    except (TypeError, ValueError):
        return np.float32(UNKNOWN)


def _with_earlier(state: State, mask: Array, new: Earlier) -> State:
    earlier = select(mask, new, state.episodic["earlier"])
    return state.replace(episodic=state.episodic | {"earlier": earlier})
