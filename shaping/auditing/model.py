"""A small task written down with both rewards, and reading one from a toy-text table."""

import collections
import dataclasses
import math
import time
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.subject import Episode, Player, Subject
from shaping.mdp import MDP

MEMORY = "the shaped reward has a memory, or reads what the state does not hold"
WRAPPED = "a wrapper changes the actions or the steps that the table is for"
UNTRUE = "the task does not always do the same in the same state"


class Inexact(Exception):
    """Why the task cannot be solved."""


class Edge(NamedTuple):
    """One outcome of an action. ``target`` is None if it terminates.

    Attributes:
        seen: The fingerprint of the observation.
        rewards: The task's and the shaped one, at an episode's first step.
        slopes: What each elapsed step adds to them.
    """

    chance: float
    target: int | None
    seen: Hashable
    rewards: np.ndarray
    slopes: np.ndarray | float = 0.0


@dataclasses.dataclass(frozen=True)
class Model:
    """The states that can be reached.

    Attributes:
        edges: By state and action.
        starts: The state behind each first observation, and its chance.
        names: Each state's number in the table, or the actions that lead to it.
        depths: The earliest step at which each can be met.
        limit: Up to this step, the rewards may depend on the time.
        scope: What it describes, for the report.
    """

    edges: list[list[list[Edge]]]
    starts: dict[Hashable, tuple[int, float]]
    names: list[Any]
    depths: list[int]
    first_action: int
    limit: int
    scope: str

    def each(self) -> Iterable[tuple[int, int, Edge]]:
        for s, row in enumerate(self.edges):
            yield from ((s, a, edge) for a, edges in enumerate(row) for edge in edges)

    def mdp(self, which: int, slopes: bool = False) -> MDP:
        """With the task's reward (0) or the shaped one (1), or with its slope."""
        firsts, chances = zip(*self.starts.values(), strict=True)
        start = np.bincount(firsts, chances, len(self.edges))
        outcomes = []
        for s, a, edge in self.each():
            paid = (edge.slopes + np.zeros(2) if slopes else edge.rewards)[which]
            outcomes.append((s, a, edge.chance, edge.target or 0, paid, edge.target is None))
        return MDP.from_outcomes(outcomes, (len(self.edges), len(self.edges[0])), start)

    def player(self, plan: np.ndarray) -> Player:
        """Follow ``plan[t, s]``, and in the end its last row."""
        s = a = 0

        def act(t: int, obs: Any) -> int:
            nonlocal s, a
            seen = fingerprint(obs)
            onward = {e.seen: e.target for e in self.edges[s][a] if e.target is not None}
            s = onward.get(seen, s) if t else self.starts.get(seen, (s,))[0]
            a = int(plan[min(t, len(plan) - 1), s])
            return a + self.first_action

        return act

    def check(self, episode: Episode) -> None:
        """Refuse to stand for an environment in which ``episode`` went otherwise."""
        if episode.keys[0] not in self.starts:
            raise Inexact(UNTRUE)
        s: Any = self.starts[episode.keys[0]][0]
        # At the time limit, a reward may settle its debts.
        for t, action in enumerate(episode.actions[: episode.limit and episode.limit - 1]):
            ends = episode.terminated and t + 1 == len(episode)
            options = [
                (edge, edge.rewards + t * edge.slopes)
                for edge in self.edges[s][int(action) - self.first_action]
                if (edge.seen, edge.target is None) == (episode.keys[t + 1], ends)
            ]
            if not (options := [o for o in options if alike(o[1][0], episode.task[t])]):
                raise Inexact(UNTRUE)
            if not any(alike(paid[1], episode.shaped[t]) for _, paid in options):
                raise Inexact(MEMORY)
            s = options[0][0].target


def alike(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-5, abs_tol=1e-7)


def check_limits(states: int, max_states: int, deadline: float) -> None:
    if states > max_states:
        raise Inexact(f"the task has more than max_states={max_states:,} states")
    if time.monotonic() > deadline:
        raise Inexact(f"the time ran out after {states:,} states")


def read_table(subject: Subject, seed: int, max_states: int, deadline: float) -> Model:
    """Make the bare environment act out each outcome in its table, under all the wrappers."""
    inner: Any = subject.env.unwrapped
    if subject.env.action_space != inner.action_space:
        raise Inexact(WRAPPED)
    info = inner.reset(seed=seed)[1] | inner.step(0)[4]
    script: collections.deque[Any] = collections.deque()

    def act_out(*_: Any, **__: Any) -> Any:
        if not script:
            raise Inexact(WRAPPED)
        inner.s = script[0][0]  # where the toy-text tasks keep their state
        return script.popleft()

    names = np.flatnonzero(inner.initial_state_distrib).tolist()
    index, depths = {name: s for s, name in enumerate(names)}, [0] * len(names)
    edges: list[list[list[Edge]]] = []
    looks: dict[Hashable, int] = {}
    with mock.patch.multiple(inner, reset=act_out, step=act_out):
        for s, name in enumerate(names):  # which grows
            check_limits(len(names), max_states, deadline)
            edges.append([[] for _ in range(len(inner.P[name]))])
            for a, row in enumerate(edges[s]):
                for chance, successor, reward, terminated in inner.P[name][a]:
                    if not chance:
                        continue
                    script += [
                        (name, dict(info)),
                        (successor, reward, terminated, False, dict(info)),
                    ]
                    if looks.setdefault(fingerprint(subject.reset(seed)), s) != s:
                        raise Inexact("the observation does not show the state")
                    step = subject.step(a)
                    if script:
                        raise Inexact(WRAPPED)
                    if not terminated and successor not in index:
                        index[successor] = len(names)
                        names.append(int(successor))
                        depths.append(depths[s] + 1)
                    target = None if step.terminated else index.get(successor, s)
                    paid = np.array([step.task, step.shaped])
                    row.append(Edge(chance, target, fingerprint(step.obs), paid))
    starts = {seen: (s, inner.initial_state_distrib[names[s]]) for seen, s in looks.items()}
    return Model(edges, starts, names, depths, 0, 0, f"the table of {len(names):,} states")
