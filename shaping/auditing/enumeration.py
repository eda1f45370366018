"""Writing down one level of a deterministic task, by walking through all of it."""

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.errors import AT_LIMIT, MEMORY, UNTRUE, Inexact
from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.hidden_state import HiddenState, Reading, difference, is_library
from shaping.auditing.model import Edge, TabularModel, alike, check_limits
from shaping.runtime.on_host import OnHost
from shaping.utils.errors import ShapingError

CLOCK_STEPS = 200  # of random play, that show which counters are clocks
LEVELS = 16  # seeds whose first states are compared
MEMORIES = 16  # of the wrappers, for each state of the task, beyond which the walk gives up
CUT = -1  # in the place of a time: the step is tried as one at the time limit


class Walk:
    """Always heads for the nearest action that it has not tried, and so copies no environment.

    A state is the observation, the environment's attributes less its clocks, and the wrappers'
    hidden state. The clocks are held at the first step, and then set later to measure how rewards
    change: at every time for an environment of the user's, and at two for a library's.

    Args:
        if_random: The model's ``doubt`` if the task draws random numbers, or else that is refused.
    """

    def __init__(
        self, subject: AuditedEnv, hidden: HiddenState, seed: int, limit: int, if_random: str = ""
    ) -> None:
        space: Any = subject.env.action_space
        self._subject, self._seed, self._limit = subject, seed, limit
        self._actions = range(int(space.start), int(space.start + space.n))
        self._inner = subject.env.unwrapped
        if isinstance(self._inner, OnHost):
            raise Inexact("a compiled task may be random, and this one has no table")
        self._hidden, self._if_random, self._doubt = hidden, if_random, ""
        self._is_known = is_library(type(self._inner).__module__)
        self._clocks = self._find_clocks()
        if self._is_known and (read := self._clocks.keys() & hidden.names_in(hidden.layers[:-1])):
            raise Inexact(f"{MEMORY}: it reads the clock {min(read)!r}")
        self._unread = hidden.unread | self._clocks.keys()
        self._is_one_level = self._has_other_levels()
        self._states: dict[Hashable, int] = {}
        self._memories: list[Reading] = []
        self._firsts: dict[Hashable, int] = {}  # the first state met with each of the task's
        self._twins: list[int] = []  # that one, for each state
        self._untried: list[list[tuple[int, int]]] = []  # actions, and the times to try them at
        self._edges: dict[tuple[int, int, int], Edge] = {}

    def model(self, max_states: int, deadline: float) -> TabularModel:
        seen = fingerprint(first := self._subject.reset(self._seed, lifted=True))
        here: int | None = self._number(first)
        while any(self._untried):
            check_limits(len(self._states), max_states, deadline)
            if here is None or (route := self._route(here)) is None:
                if here == 0:
                    raise Inexact(UNTRUE)
                if start := self._number(self._subject.reset(self._seed, lifted=True)):
                    raise Inexact(UNTRUE if self._twins[start] else self._memory(start))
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
        doubt = self._doubt or self._telling_memory(edges)
        described = names, depths, self._actions[0], limit, scope, doubt, self._is_one_level
        return TabularModel(edges, {seen: (0, 1.0)}, *described)

    def _telling_memory(self, edges: list[list[list[Edge]]]) -> str:
        """Say so if the wrappers' memory changes what a step does in some state of the task."""

        def effect(edge: Edge) -> Hashable:
            target = None if edge.target is None else self._twins[edge.target]
            return target, edge.seen, *edge.rewards, *(edge.slopes + np.zeros(2))

        for s, twin in enumerate(self._twins):
            if [effect(edge) for (edge,) in edges[s]] != [effect(edge) for (edge,) in edges[twin]]:
                return self._memory(s)
        return ""

    def _memory(self, s: int) -> str:
        varying = difference(self._memories[s], self._memories[self._twins[s]])
        return f"{MEMORY}: {varying} varies in one state"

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

    def _has_other_levels(self) -> bool:
        """Whether a reset draws random numbers, or heeds its seed in some other way."""
        levels = set()
        for seed in range(self._seed, self._seed + LEVELS):
            before = self._inner.np_random.bit_generator.state
            levels.add(self._of_the_task(self._subject.reset(seed)))
            unused = before, np.random.default_rng(seed).bit_generator.state
            if len(levels) > 1 or self._inner.np_random.bit_generator.state not in unused:
                return True
        return False

    def _of_the_task(self, obs: Any) -> Hashable:
        if self._is_known:  # a library's table is long, and never changes
            insides, unread = vars(self._inner).items(), self._unread | {"P"}
            return fingerprint((obs, {k: v for k, v in insides if k not in unread}))
        return fingerprint(obs), frozenset(self._hidden.read([self._inner], self._unread).items())

    def _number(self, obs: Any) -> int:
        task, memory = self._of_the_task(obs), self._hidden.read(self._hidden.layers[:-1])
        s = self._states.setdefault((task, frozenset(memory.items())), len(self._states))
        if s == len(self._untried):
            self._memories.append(memory)
            self._twins.append(self._firsts.setdefault(task, s))
            if len(self._states) > MEMORIES * len(self._firsts):
                raise Inexact(self._memory(s))
            self._untried.append([(action, 0) for action in self._actions])
        return s

    def _take(self, s: int, action: int, time: int) -> int | None:
        vars(self._inner).update({k: first + max(time, 0) for k, first in self._clocks.items()})
        lots = self._inner.np_random.bit_generator.state["state"]
        overdue = self._subject.tap.cut or self._subject.tap.feigned
        try:
            step = self._subject.step(action, time == CUT)
        except Exception as error:
            if overdue and not isinstance(error, ShapingError):
                raise Inexact("the environment does not go on past its time limit") from error
            raise
        if fingerprint(lots) != fingerprint(self._inner.np_random.bit_generator.state["state"]):
            if not self._if_random:
                raise Inexact("the task is random, and has no table")
            self._doubt = self._if_random
        target = None if step.terminated else self._number(step.obs)
        edge = Edge(1.0, target, fingerprint(step.obs), np.array([step.task, step.shaped]))
        if time == CUT:
            if not alike(self._edges[s, action, 0].rewards[1], step.shaped):
                raise Inexact(AT_LIMIT)
            return target
        if (s, action, 0) not in self._edges:
            may_prove = not (self._is_one_level or self._doubt)
            if may_prove and self._subject.has_time_limit and not step.terminated:
                self._untried[s].append((action, CUT))
            if self._clocks and (step.task or step.terminated or not self._is_known):
                self._untried[s] += [(action, later) for later in self._later()]
        known, first = self._edges.setdefault((s, action, time), edge), self._edges[s, action, 0]
        if first[:3] != edge[:3] or not alike(known.rewards[0], step.task):
            raise Inexact(UNTRUE)
        if not alike(known.rewards[1], step.shaped):
            raise Inexact(MEMORY)
        return target

    def _later(self) -> list[int]:
        if self._clocks and not self._is_known:
            return list(range(1, self._limit - 1))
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
