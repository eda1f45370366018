"""Writing down one level of a deterministic task, by walking through all of it."""

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.model import MEMORY, UNTRUE, Edge, Inexact, Model, alike, check_limits
from shaping.auditing.subject import Subject
from shaping.errors import ShapingError

CLOCK_STEPS = 200  # of random play, that show which counters are clocks


class Walk:
    """Always heads for the nearest action that it has not tried, and so copies no environment.

    A state is the observation and the environment's attributes, less its clocks. Those are held
    at the first step, and then set later to measure how the rewards that are not zero change.
    """

    def __init__(self, subject: Subject, seed: int, limit: int) -> None:
        space: Any = subject.env.action_space
        self._subject, self._seed, self._limit = subject, seed, limit
        self._actions = range(int(space.start), int(space.start + space.n))
        self._inner = subject.env.unwrapped
        self._clocks = self._find_clocks()
        self._states: dict[Hashable, int] = {}
        self._untried: list[list[tuple[int, int]]] = []  # actions, and the times to try them at
        self._edges: dict[tuple[int, int, int], Edge] = {}

    def model(self, max_states: int, deadline: float) -> Model:
        seen = fingerprint(first := self._subject.reset(self._seed, lifted=True))
        here: int | None = self._number(first)
        while any(self._untried):
            check_limits(len(self._states), max_states, deadline)
            if here is None or (route := self._route(here)) is None:
                if here == 0 or self._number(self._subject.reset(self._seed, lifted=True)):
                    raise Inexact(UNTRUE)
                here = 0
                continue
            for action in route:
                here = self._take(here or 0, action, 0)
            here = self._take(here or 0, *self._untried[here or 0].pop())
        paths = dict(self._paths(0))
        names = [paths[s] for s in range(len(paths))]
        edges = [[[self._timed(s, a)] for a in self._actions] for s in range(len(names))]
        limit = self._limit * any(np.any(edge.slopes) for row in edges for (edge,) in row)
        scope = f"the level of seed {self._seed}, with {len(names):,} states"
        scope += f" at each of {limit:,} steps" * bool(limit)
        depths = [*map(len, names)]
        return Model(edges, {seen: (0, 1.0)}, names, depths, self._actions[0], limit, scope)

    def _find_clocks(self) -> dict[str, int]:
        """Return the attributes that count each step, with their first values."""
        random, t = np.random.default_rng(self._seed), 0
        self._subject.reset(self._seed)
        clocks = {k: v for k, v in vars(self._inner).items() if isinstance(v, int | np.integer)}
        for action in random.choice(self._actions, CLOCK_STEPS).tolist():
            step, t = self._subject.step(action), t + 1
            clocks = {k: v for k, v in clocks.items() if getattr(self._inner, k) == v + t}
            if step.terminated or step.truncated:
                self._subject.reset(self._seed)
                t = 0
        return {name: int(first) for name, first in clocks.items()}

    def _number(self, obs: Any) -> int:
        insides = {k: v for k, v in vars(self._inner).items() if k not in self._clocks}
        s = self._states.setdefault(fingerprint((obs, insides)), len(self._states))
        if s == len(self._untried):
            self._untried.append([(action, 0) for action in self._actions])
        return s

    def _take(self, s: int, action: int, time: int) -> int | None:
        vars(self._inner).update({name: first + time for name, first in self._clocks.items()})
        lots = self._inner.np_random.bit_generator.state["state"]
        overdue = self._subject.tap.cut
        try:
            step = self._subject.step(action)
        except Exception as error:
            if overdue and not isinstance(error, ShapingError):
                raise Inexact("the environment does not go on past its time limit") from error
            raise
        if fingerprint(lots) != fingerprint(self._inner.np_random.bit_generator.state["state"]):
            raise Inexact("the task is random, and has no table")
        target = None if step.terminated else self._number(step.obs)
        edge = Edge(1.0, target, fingerprint(step.obs), np.array([step.task, step.shaped]))
        if (s, action, 0) not in self._edges and self._clocks and (step.task or step.terminated):
            self._untried[s] += [(action, later) for later in self._later()]
        known, first = self._edges.setdefault((s, action, time), edge), self._edges[s, action, 0]
        if first[:3] != edge[:3] or not alike(known.rewards[0], step.task):
            raise Inexact(UNTRUE)
        if not alike(known.rewards[1], step.shaped):
            raise Inexact(MEMORY)
        return target

    def _later(self) -> list[int]:
        return sorted({(self._limit - 2) // 2, self._limit - 2} - {-1, 0})

    def _timed(self, s: int, action: int) -> Edge:
        edge = self._edges[s, action, 0]
        later = {t: self._edges.get((s, action, t), edge).rewards for t in self._later()}
        slopes = (later[max(later)] - edge.rewards) / max(later) if later else 0.0
        if not all(all(map(alike, edge.rewards + t * slopes, later[t])) for t in later):
            raise Inexact("a reward changes with the elapsed steps, and not evenly")
        return edge._replace(slopes=slopes)

    def _route(self, here: int) -> list[int] | None:
        return next((path for s, path in self._paths(here) if self._untried[s]), None)

    def _paths(self, here: int) -> Any:
        """Yield each state that known edges lead to, with the actions, the nearest first."""
        found, queue = {here}, collections.deque[tuple[int, list[int]]]([(here, [])])
        while queue:
            s, path = queue.popleft()
            yield s, path
            for action in self._actions:
                edge = self._edges.get((s, action, 0))
                if edge and edge.target is not None and edge.target not in found:
                    found.add(edge.target)
                    queue.append((edge.target, [*path, action]))
