"""The base of shapers that change another shaper's reward."""

import warnings
from typing import Any, Self

import jax
from pydantic import InstanceOf

from shaping.core.combinators import Composite, seen_by
from shaping.core.contract import Metrics, Service, Shaper, Spec, State, Streams, Transition
from shaping.core.traits import Traits
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree


class ShaperWrapper(Composite):
    """Passes every hook but ``relabel`` on to ``inner``, whose stream name it keeps.

    Each part of its state is a dict: ``"inner"``, and whatever a subclass adds.
    """

    inner: InstanceOf[Shaper]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def traits(self) -> Traits:
        """Keep the traits of ``inner``, except for a guarantee that its changed reward may lack."""
        inner = self.inner.traits()
        stored_as = f"{self._stored_as}({inner.stored_as})" if self._stored_as else inner.stored_as
        return inner.replace(
            name=self.name, stored_as=stored_as, policy_invariant=False, summands=None
        )

    def bind(self, spec: Spec) -> Self:
        return self.replace(inner=self.inner.bind(spec))

    def refuse_needs(self, guard: str, but: frozenset[str] = frozenset()) -> None:
        if needs := self.inner.traits().needs - but:
            raise ShapingError(
                f"{self.name} works on the agent's {' and '.join(sorted(needs))}, which "
                f"{guard} cannot follow. Leave out {guard}."
            )

    def warn_of_guarantee(self, guard: str) -> Self:
        if self.inner.traits().policy_invariant:
            warnings.warn(
                f"{self.name} keeps the optimal policy as it is, but not under {guard}. "
                f"Leave out {guard} to keep that guarantee."
            )
        return self

    def signals(self) -> dict[str, Tree]:
        """Return its own features. If it has any, those of ``inner`` move under ``"inner"``."""
        return {}

    def seen(self, steps: Transition) -> Transition:
        """Return ``steps`` with the features of ``inner``."""
        return seen_by(steps, "inner") if self.signals() else steps

    def features(self) -> Tree:
        signals, inner = self.signals(), self.inner.features()
        return signals | {"inner": inner} if signals else inner

    def init(self, key: jax.Array, spec: Spec) -> State:
        return with_inner(State({}, {}), self.inner.init(key, spec))

    def start_service(self, seed: int) -> Service:
        return _InnerService(self, self.inner.start_service(seed))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        features = features["inner"] if self.signals() else features
        return with_inner(state, self.inner.reset(inner_of(state), mask, obs, features))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        inner, record = self.inner.remember(inner_of(state), self.seen(transition))
        return with_inner(state, inner), record

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.inner.score(inner_of(state), self.seen(transition), record)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        inner, metrics = self.inner.update(inner_of(state), self.seen(rollout), key)
        return with_inner(state, inner), metrics

    def diagnostics(self, state: State) -> Metrics:
        return self.inner.diagnostics(inner_of(state))


def inner_of(state: State) -> State:
    return State(state.shared["inner"], state.episodic["inner"])


def with_inner(state: State, inner: State) -> State:
    return State(state.shared | {"inner": inner.shared}, state.episodic | {"inner": inner.episodic})


class _InnerService(Service):
    def __init__(self, wrapper: ShaperWrapper, service: Service) -> None:
        self._wrapper, self._service = wrapper, service

    def prepare(self, state: State) -> State:
        return with_inner(state, self._service.prepare(inner_of(state)))

    def annotate(self, steps: Transition) -> Tree:
        inner = self._service.annotate(self._wrapper.seen(steps))
        return steps.next_features | {"inner": inner} if self._wrapper.signals() else inner

    def preview(self, state: State, rollout: Transition) -> State:
        inner = self._service.preview(inner_of(state), self._wrapper.seen(rollout))
        return with_inner(state, inner)

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        inner, metrics = self._service.exchange(
            inner_of(state), self._wrapper.seen(rollout), streams
        )
        return with_inner(state, inner), metrics

    def summary(self) -> dict[str, Any]:
        return self._service.summary()

    def snapshot(self) -> Any:
        return self._service.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._service.restore(snapshot)

    def episodes(self) -> Any:
        return self._service.episodes()

    def resume_episodes(self, episodes: Any) -> None:
        self._service.resume_episodes(episodes)

    def close(self) -> None:
        self._service.close()
