"""Shapers made of other shapers."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp

from shaping.core.contract import Extras, Metrics, Service, Shaper, Spec, State, Streams, Transition
from shaping.core.heuristic import Heuristic, TermFunction
from shaping.core.traits import Head, Traits
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree

RESERVED = ("task", "total")

S = TypeVar("S", bound=Shaper)


def combine(**terms: Shaper | Callable[[Transition], Any]) -> Shaper:
    """Add terms. Each keeps its own reward stream, under the name that it is given here.

    A term is a shaper, or a function from one ``Transition``, of raw observations, to a number.
    """
    members = {}
    for name, term in terms.items():
        if isinstance(term, Shaper):
            members[name] = term
        elif callable(term) and not isinstance(term, type):
            members[name] = Heuristic(aux=TermFunction(name, term))
        else:
            raise ShapingError(
                f"combine got {name}={term!r}, which is not a shaper. Pass shaping.make(name), or "
                "a function of one step."
            )
        if name in RESERVED or "/" in name:
            raise ShapingError(f"A stream cannot be called {name!r}. Choose another name.")
    return Sum(members)


class Composite(Shaper):
    """A shaper made of others. It declares nothing, since its traits follow from theirs."""

    @property
    def needs(self) -> frozenset[str]:
        return self.traits().needs

    @property
    def head(self) -> Head | None:
        return self.traits().head


class Sum(Composite):
    """The sum of its members. State, features, records and streams are keyed by member."""

    members: dict[str, Shaper]

    @property
    def _runs_in_numpy(self) -> bool:
        return type(self) is Sum and all(member._runs_in_numpy for member in self.members.values())

    def traits(self) -> Traits:
        named = {name: member.traits() for name, member in self._sorted()}
        each = named.values()
        return Traits(
            name=self.name,
            stored_as="+".join(member.stored_as for member in each) or "none",
            needs=frozenset().union(*(member.needs for member in each)),
            learns=any(member.learns for member in each),
            has_service=any(member.has_service for member in each),
            discounts=sum((tuple(member.discounts) for member in each), ()),
            policy_invariant=all(member.policy_invariant for member in each),
            replaces_task_reward=any(member.replaces_task_reward for member in each),
            metrics=_prefixed({name: member.metrics for name, member in named.items()}),
            summands={
                self.outer_name(name, inner): stream
                for name, member in named.items()
                for inner, stream in member.streams.items()
            },
        )

    def bind(self, spec: Spec) -> Self:
        return self.replace(members={name: m.bind(spec) for name, m in self._sorted()})

    def features(self) -> Tree:
        return {name: member.features() for name, member in self._sorted()}

    def init(self, key: jax.Array, spec: Spec) -> State:
        return _join({name: m.init(k, spec) for name, m, k in self._with_keys(key)})

    def start_service(self, seed: int) -> Service:
        return _Services(self, seed)

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        return _join(
            {n: m.reset(_part(state, n), mask, obs, features[n]) for n, m in self._sorted()}
        )

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return _unzip(
            {n: m.remember(_part(state, n), seen_by(transition, n)) for n, m in self._sorted()}
        )

    def streams(self, state: State, transition: Transition, record: Tree) -> Streams:
        return {
            self.outer_name(name, inner): reward
            for name, member in self._sorted()
            for inner, reward in member.streams(
                _part(state, name), seen_by(transition, name), record[name]
            ).items()
        }

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        streams = self.streams(state, transition, record)
        return sum(streams.values(), jnp.zeros_like(transition.reward))

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        state, metrics = _unzip(
            {
                name: member.update(_part(state, name), seen_by(rollout, name), k)
                for name, member, k in self._with_keys(key)
            }
        )
        return state, _prefixed(metrics)

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        def relabel(name: str, member: Shaper) -> tuple[State, Streams]:
            value, next_value = (
                {"task": heads["task"]} | self.own(heads, name)
                for heads in (extras.value, extras.next_value)
            )
            seen = _part(state, name), seen_by(rollout, name), self.own(streams, name)
            return member.relabel(*seen, extras.replace(value=value, next_value=next_value))

        state, parts = _unzip({name: relabel(name, member) for name, member in self._sorted()})
        return state, {
            self.outer_name(name, inner): reward
            for name, part in parts.items()
            for inner, reward in part.items()
        }

    def diagnostics(self, state: State) -> Metrics:
        return _prefixed({n: m.diagnostics(_part(state, n)) for n, m in self._sorted()})

    def outer_name(self, name: str, inner: str) -> str:
        """Name the stream that member ``name`` calls ``inner``."""
        return name if inner == self.members[name].name else f"{name}/{inner}"

    def own(self, streams: Streams, name: str) -> Streams:
        """Return the streams of member ``name``, under the names that it gave them."""
        return {
            outer.partition("/")[2] or self.members[name].name: reward
            for outer, reward in streams.items()
            if outer.partition("/")[0] == name
        }

    def _sorted(self) -> list[tuple[str, Shaper]]:
        # JAX sorts the keys of a dict, so this is the one order that survives compilation.
        return sorted(self.members.items())

    def _with_keys(self, key: jax.Array) -> list[tuple[str, Shaper, jax.Array]]:
        return [(n, m, jax.random.fold_in(key, i)) for i, (n, m) in enumerate(self._sorted())]


class Merged(Sum):
    """Members whose rewards are merged into one stream."""

    def merge(self, rewards: list[Array]) -> Array:
        raise NotImplementedError

    def traits(self) -> Traits:
        return super().traits().replace(policy_invariant=False, summands=None)

    def bind(self, spec: Spec) -> Self:
        bound = super().bind(spec)
        for name, member in bound.members.items():
            if (traits := member.traits()).policy_invariant or traits.discounts or traits.needs:
                raise ShapingError(
                    f"The {type(self).__name__.lower()} would undo what {name} guarantees or "
                    "relies on. Add it with +."
                )
        return bound

    def streams(self, state: State, transition: Transition, record: Tree) -> Streams:
        return {self.name: self.merge([*super().streams(state, transition, record).values()])}

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        return state, streams

    def own(self, streams: Streams, name: str) -> Streams:
        return {self.members[name].name: streams[self.name]}


class Product(Merged):
    @property
    def name(self) -> str:  # type: ignore[override]
        return "*".join(sorted(self.members))

    def traits(self) -> Traits:
        factors = (member.traits().stored_as for _, member in self._sorted())
        return super().traits().replace(stored_as="*".join(factors))

    def merge(self, rewards: list[Array]) -> Array:
        return math.prod(rewards)


@dataclasses.dataclass(frozen=True)
class Member(Generic[S]):
    """Locates a method that is either the whole shaper or the member ``key`` of a sum."""

    method: S
    key: str | None = None

    @classmethod
    def find(cls, shaper: Shaper, kind: type[S]) -> "Member[S] | None":
        """Return the method of this ``kind``, if there is just one and it is not nested."""
        if isinstance(shaper, kind):
            return cls(shaper)
        members = shaper.members if type(shaper) is Sum else {}
        found = [cls(member, key) for key, member in members.items() if isinstance(member, kind)]
        return found[0] if len(found) == 1 else None

    @property
    def stream(self) -> str:
        return self.key or self.method.name

    @property
    def prefix(self) -> str:
        """The prefix of its metrics' and its saved arrays' names."""
        return f"{self.key}/" if self.key else ""

    def state(self, whole: State) -> State:
        return _part(whole, self.key) if self.key else whole

    def put(self, whole: State, own: State) -> State:
        if not self.key:
            return own
        return State(
            whole.shared | {self.key: own.shared}, whole.episodic | {self.key: own.episodic}
        )

    def seen(self, steps: Transition) -> Transition:
        return seen_by(steps, self.key) if self.key else steps


class _Services(Service):
    """The services of a sum's members."""

    def __init__(self, shaper: Sum, seed: int) -> None:
        self._shaper = shaper
        self._services: dict[str, Service] = {}
        with contextlib.ExitStack() as started:
            for name, member in shaper.members.items():
                self._services[name] = member.start_service(seed)
                started.callback(self._services[name].close)
            self._started = started.pop_all()

    def prepare(self, state: State) -> State:
        return _join({n: s.prepare(_part(state, n)) for n, s in self._services.items()})

    def annotate(self, steps: Transition) -> Tree:
        return {n: s.annotate(seen_by(steps, n)) for n, s in self._services.items()}

    def preview(self, state: State, rollout: Transition) -> State:
        services = self._services.items()
        return _join({n: s.preview(_part(state, n), seen_by(rollout, n)) for n, s in services})

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        state, metrics = _unzip(
            {
                n: s.exchange(_part(state, n), seen_by(rollout, n), self._shaper.own(streams, n))
                for n, s in self._services.items()
            }
        )
        return state, _prefixed(metrics)

    def summary(self) -> dict[str, Any]:
        # Counts add up, and lists are joined.
        merged: dict[str, Any] = {}
        for service in self._services.values():
            for key, value in service.summary().items():
                merged[key] = merged[key] + value if key in merged else value
        return merged

    def snapshot(self) -> Any:
        return {name: service.snapshot() for name, service in self._services.items()}

    def restore(self, snapshot: Any) -> None:
        for name, service in self._services.items():
            service.restore(snapshot[name])

    def episodes(self) -> Any:
        return {name: service.episodes() for name, service in self._services.items()}

    def resume_episodes(self, episodes: Any) -> None:
        for name, service in self._services.items():
            service.resume_episodes(episodes[name])

    def close(self) -> None:
        self._started.close()


def _part(state: State, name: str) -> State:
    return State(state.shared[name], state.episodic[name])


def _join(parts: Mapping[str, State]) -> State:
    return State(
        {name: part.shared for name, part in parts.items()},
        {name: part.episodic for name, part in parts.items()},
    )


def _unzip(results: Mapping[str, tuple[State, Any]]) -> tuple[State, dict[str, Any]]:
    states = {name: result[0] for name, result in results.items()}
    return _join(states), {name: result[1] for name, result in results.items()}


def seen_by(transition: Transition, name: str) -> Transition:
    return transition.replace(
        features=transition.features[name], next_features=transition.next_features[name]
    )


def _prefixed(metrics: Mapping[str, Mapping[str, Any]]) -> Metrics:
    return {f"{name}/{key}": value for name, part in metrics.items() for key, value in part.items()}
