"""Building the model of one level of a deterministic task, by visiting all of its states."""

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.errors import AT_LIMIT, INCONSISTENT, MEMORY, Inexact
from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.hidden_state import HiddenState, Reading, difference, is_library, rng_state
from shaping.auditing.model import Edge, TabularModel, check_limits, is_close
from shaping.runtime.on_host import OnHost
from shaping.utils.errors import ShapingError

CLOCK_STEPS = 200  # of random play, that show which counters are clocks
LEVELS = 16  # seeds whose first states are compared
MEMORIES = 16  # states of the wrappers for each task state, beyond which we give up
TIME_LIMIT = -1  # in place of a time: try the step as if the time limit fell on it


class StateEnumerator:
    """Always walks to the nearest untried action, and so never has to copy the environment.

    A state is the observation, the environment's attributes other than its step counters (clocks),
    and the wrappers' hidden state. The clocks are held at the first step, and then set later to
    measure how rewards change: to every time in a user's environment, and to two in a library's.

    Args:
        if_random: The model's ``doubt`` if the task draws random numbers. Without it, that fails.
    """

    def __init__(
        self, env: AuditedEnv, hidden: HiddenState, seed: int, limit: int, if_random: str = ""
    ) -> None:
        space: Any = env.wrapped.action_space
        self._env, self._seed, self._limit = env, seed, limit
        self._actions = range(int(space.start), int(space.start + space.n))
        self._inner = env.wrapped.unwrapped
        if isinstance(self._inner, OnHost):
            raise Inexact("a compiled task may be random, and this one has no transition table")
        self._hidden, self._if_random, self._doubt = hidden, if_random, ""
        self._is_library = is_library(type(self._inner).__module__)
        self._clocks = self._find_clocks()
        if self._is_library and (read := self._clocks.keys() & hidden.names_in(hidden.layers[:-1])):
            raise Inexact(f"{MEMORY}: it reads the clock {min(read)!r}")
        self._unread = hidden.unread | self._clocks.keys()
        self._is_one_level = self._has_other_levels()
        self._states: dict[Hashable, int] = {}
        self._memories: list[Reading] = []
        self._firsts: dict[Hashable, int] = {}  # the first state that had each task state
        self._twins: list[int] = []  # for each state, the first one with its task state
        self._untried: list[list[tuple[int, int]]] = []  # actions, and the times to try them at
        self._edges: dict[tuple[int, int, int], Edge] = {}

    def model(self, max_states: int, deadline: float) -> TabularModel:
        seen = fingerprint(first := self._env.reset(self._seed, past_limit=True))
        here: int | None = self._number(first)
        while any(self._untried):
            check_limits(len(self._states), max_states, deadline)
            if here is None or (route := self._route(here)) is None:
                if here == 0:
                    raise Inexact(INCONSISTENT)
                if start := self._number(self._env.reset(self._seed, past_limit=True)):
                    raise Inexact(INCONSISTENT if self._twins[start] else self._why_memory(start))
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
        doubt = self._doubt or self._memory_that_matters(edges)
        described = names, depths, self._actions[0], limit, scope, doubt, self._is_one_level
        return TabularModel(edges, {seen: (0, 1.0)}, *described)

    def _memory_that_matters(self, edges: list[list[list[Edge]]]) -> str:
        """Return a reason if the wrappers' memory changes what a step does in some task state."""

        def effect(edge: Edge) -> Hashable:
            target = None if edge.target is None else self._twins[edge.target]
            return target, edge.seen, *edge.rewards, *(edge.slopes + np.zeros(2))

        for s, twin in enumerate(self._twins):
            if [effect(edge) for (edge,) in edges[s]] != [effect(edge) for (edge,) in edges[twin]]:
                return self._why_memory(s)
        return ""

    def _why_memory(self, s: int) -> str:
        varying = difference(self._memories[s], self._memories[self._twins[s]])
        return f"{MEMORY}: {varying} varies within one state"

    def _find_clocks(self) -> dict[str, int]:
        """Return the attributes that count each step, with their first values."""
        random, t = np.random.default_rng(self._seed), 0
        self._env.reset(self._seed)
        clocks = {k: v for k, v in vars(self._inner).items() if isinstance(v, int | np.integer)}
        for action in random.choice(self._actions, CLOCK_STEPS).tolist():
            step, t = self._env.step(action), t + 1
            clocks = {k: v for k, v in clocks.items() if getattr(self._inner, k) == v + t}
            if step.terminated or step.truncated:
                self._env.reset(self._seed)
                t = 0
        return {name: int(first) for name, first in clocks.items()}

    def _has_other_levels(self) -> bool:
        """Whether a reset draws random numbers, or uses its seed in some other way."""
        levels = set()
        for seed in range(self._seed, self._seed + LEVELS):
            before = rng_state(self._inner)
            levels.add(self._task_state(self._env.reset(seed)))
            unused = before, np.random.default_rng(seed).bit_generator.state
            if len(levels) > 1 or rng_state(self._inner) not in unused:
                return True
        return False

    def _task_state(self, obs: Any) -> Hashable:
        if self._is_library:  # a library's table is long, and never changes
            attributes, unread = vars(self._inner).items(), self._unread | {"P"}
            return fingerprint((obs, {k: v for k, v in attributes if k not in unread}))
        return fingerprint(obs), frozenset(self._hidden.read([self._inner], self._unread).items())

    def _number(self, obs: Any) -> int:
        task, memory = self._task_state(obs), self._hidden.read(self._hidden.layers[:-1])
        s = self._states.setdefault((task, frozenset(memory.items())), len(self._states))
        if s == len(self._untried):
            self._memories.append(memory)
            self._twins.append(self._firsts.setdefault(task, s))
            if len(self._states) > MEMORIES * len(self._firsts):
                raise Inexact(self._why_memory(s))
            self._untried.append([(action, 0) for action in self._actions])
        return s

    def _take(self, s: int, action: int, time: int) -> int | None:
        vars(self._inner).update({k: first + max(time, 0) for k, first in self._clocks.items()})
        before = fingerprint(rng_state(self._inner)["state"])
        overdue = self._env.recorder.at_limit or self._env.recorder.fakes_limit
        try:
            step = self._env.step(action, time == TIME_LIMIT)
        except Exception as error:
            if overdue and not isinstance(error, ShapingError):
                raise Inexact("the environment does not continue past its time limit") from error
            raise
        if before != fingerprint(rng_state(self._inner)["state"]):
            if not self._if_random:
                raise Inexact("the task is random, and has no transition table")
            self._doubt = self._if_random
        target = None if step.terminated else self._number(step.obs)
        edge = Edge(1.0, target, fingerprint(step.obs), np.array([step.task, step.shaped]))
        if time == TIME_LIMIT:
            if not is_close(self._edges[s, action, 0].rewards[1], step.shaped):
                raise Inexact(AT_LIMIT)
            return target
        if (s, action, 0) not in self._edges:
            may_prove = not (self._is_one_level or self._doubt)
            if may_prove and self._env.has_time_limit and not step.terminated:
                self._untried[s].append((action, TIME_LIMIT))
            if self._clocks and (step.task or step.terminated or not self._is_library):
                self._untried[s] += [(action, later) for later in self._later()]
        known, first = self._edges.setdefault((s, action, time), edge), self._edges[s, action, 0]
        if first[:3] != edge[:3] or not is_close(known.rewards[0], step.task):
            raise Inexact(INCONSISTENT)
        if not is_close(known.rewards[1], step.shaped):
            raise Inexact(MEMORY)
        return target

    def _later(self) -> list[int]:
        if self._clocks and not self._is_library:
            return list(range(1, self._limit - 1))
        return sorted({(self._limit - 2) // 2, self._limit - 2} - {-1, 0})

    def _timed(self, s: int, action: int) -> Edge:
        edge = self._edges[s, action, 0]
        later = {t: self._edges.get((s, action, t), edge).rewards for t in self._later()}
        slopes = (later[max(later)] - edge.rewards) / max(later) if later else 0.0
        if not all(all(map(is_close, edge.rewards + t * slopes, later[t])) for t in later):
            raise Inexact("a reward changes with the elapsed steps, but not linearly")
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
