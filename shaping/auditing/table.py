"""Building the model of a toy-text task, by reproducing each outcome in its transition table."""

import contextlib
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from shaping.auditing.audited_env import AuditedEnv, AuditedStep
from shaping.auditing.errors import (
    AT_LIMIT,
    INCONSISTENT,
    MEMORY,
    RANDOM,
    WRAPPED,
    Incomplete,
    Inexact,
)
from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.hidden_state import HiddenState, Reading, difference, rng_state
from shaping.auditing.model import Edge, TabularModel, check_limits, is_close
from shaping.runtime.on_host import OnHost

_PATCHED = "P", "initial_state_distrib", "reset", "step", "_batch"


class _TableEntry(NamedTuple):
    probability: float
    successor: int
    reward: float
    terminated: bool


def is_deterministic(inner: Any) -> bool:
    rows = (inner.P[s][a] for s, a in np.ndindex(len(inner.P), len(inner.P[0])))
    return all(sum(probability > 0 for probability, *_ in row) == 1 for row in rows)


def read_table(
    env: AuditedEnv, hidden: HiddenState, seed: int, max_states: int, deadline: float
) -> TabularModel:
    """Reproduce each outcome through all the wrappers, as the first step of an episode.

    By induction, that step holds for every later one if the hidden state after it is the same as at
    the start of an episode in its successor.
    """
    inner: Any = env.wrapped.unwrapped
    if env.wrapped.action_space != inner.action_space:
        raise Inexact(WRAPPED)
    scripted = _ScriptedTask(env, hidden, seed)
    names = np.flatnonzero(inner.initial_state_distrib).tolist()
    index, depths = {name: s for s, name in enumerate(names)}, [0] * len(names)
    edges: list[list[list[Edge]]] = []
    observations: dict[Hashable, int] = {}
    with mock.patch.multiple(inner, reset=scripted.reset, step=scripted.step):
        for s, name in enumerate(names):  # which grows
            check_limits(len(names), max_states, deadline)
            if observations.setdefault(fingerprint(scripted.start(name)), s) != s:
                raise Inexact("the observation does not show the state")
            scripted.compare(name)
            edges.append([[] for _ in range(len(inner.P[name]))])
            for a, row in enumerate(edges[s]):
                for outcome in (_TableEntry(*each) for each in inner.P[name][a] if each[0]):
                    step, successor = scripted.reproduce(name, a, outcome), int(outcome.successor)
                    if not outcome.terminated and successor not in index:
                        index[successor] = len(names)
                        names.append(successor)
                        depths.append(depths[s] + 1)
                    target = None if step.terminated else index.get(successor, s)
                    rewards = np.array([step.task, step.shaped])
                    row.append(Edge(outcome.probability, target, fingerprint(step.obs), rewards))
        scripted.start(names[0])
        scripted.compare(names[0])
    starts = {obs: (s, inner.initial_state_distrib[names[s]]) for obs, s in observations.items()}
    return TabularModel(edges, starts, names, depths, 0, 0, f"the table of {len(names):,} states")


class _ScriptedTask:
    """Runs the bare environment's own ``reset`` and ``step``, and leaves each only one outcome."""

    def __init__(self, env: AuditedEnv, hidden: HiddenState, seed: int) -> None:
        self._env, self._hidden = env, hidden
        self._inner: Any = env.wrapped.unwrapped
        self._reset, self._step = self._inner.reset, self._inner.step
        self._seeds = itertools.count(seed)  # so that whatever a reset draws differs
        self._readings: dict[int, Reading] = {}
        self._state = 0
        self._script: tuple[int, _TableEntry] | None = None
        self._rng_at_reset: Any = None
        self._unread = {*_PATCHED, *hidden.unread}
        self._info: dict[str, Any] | None = None
        if isinstance(self._inner, OnHost):  # it steps by its table, from a state out of our reach
            self._info = self._reset(seed=seed)[1]
            if read := self._info.keys() & hidden.names_in(hidden.layers[:-1]):
                raise Inexact(f"the reward reads info[{min(read)!r}], which the table lacks")

    def start(self, state: int) -> Any:
        self._state = state
        return self._env.reset(next(self._seeds))

    def reproduce(self, state: int, action: int, outcome: _TableEntry) -> AuditedStep:
        step = self._once(state, action, outcome, False)
        if not step.terminated:
            self.compare(int(outcome.successor))
        if not step.terminated and self._env.has_time_limit:
            cut = self._once(state, action, outcome, True)
            if not is_close(cut.shaped, step.shaped):
                raise Inexact(AT_LIMIT)
        return step

    def compare(self, state: int) -> None:
        """Check that the hidden state is what it has always been in ``state``."""
        now = self._hidden.read(self._hidden.layers, self._unread)
        if varying := difference(self._readings.setdefault(state, now), now):
            raise Incomplete(f"{MEMORY}: {varying} varies within one state")

    def reset(self, **arguments: Any) -> Any:
        inner, info = self._inner, self._info
        if self._script:
            raise Inexact(WRAPPED)
        if info is None:
            only = np.eye(1, len(inner.initial_state_distrib), self._state)[0]
            with self._with("initial_state_distrib", only):
                info = self._reset(**arguments)[1]
        inner.s = self._state  # where toy-text tasks keep it
        self._rng_at_reset = rng_state(inner)
        return self._state, dict(info)

    def step(self, action: Any) -> Any:
        if not self._script or action != self._script[0]:
            raise Inexact(WRAPPED)
        (_, (probability, successor, reward, terminated)), self._script = self._script, None
        if self._info is not None:
            self._inner.s = successor
            return successor, reward, terminated, False, dict(self._info)
        before = rng_state(self._inner)
        with self._with("P", {self._state: {int(action): [(1.0, successor, reward, terminated)]}}):
            obs, given, ended, _, info = self._step(action)
        after, rng = rng_state(self._inner), self._inner.np_random
        rng.bit_generator.state = before
        rng.random()  # it may draw its outcome, and nothing else
        agrees = after in (before, rng_state(self._inner)) and is_close(given, reward)
        if not agrees or (fingerprint(obs), bool(ended)) != (successor, bool(terminated)):
            raise Incomplete(INCONSISTENT)
        rng.bit_generator.state = before
        return obs, given, ended, False, info | ({"prob": probability} if "prob" in info else {})

    def _once(self, state: int, action: int, outcome: _TableEntry, cut: bool) -> AuditedStep:
        self.start(state)
        self._script = action, outcome
        step = self._env.step(action, cut)
        if self._script:
            raise Inexact(WRAPPED)
        if rng_state(self._inner) != self._rng_at_reset:
            raise Inexact(RANDOM)
        return step

    @contextlib.contextmanager
    def _with(self, name: str, value: Any) -> Iterator[None]:
        attributes = vars(self._inner)
        if name not in attributes:
            raise Incomplete(f"the task's {name} is not a plain attribute")
        own, attributes[name] = attributes[name], value
        try:
            yield
        except Exception as error:  # the task's code may want more of its table
            raise Incomplete(INCONSISTENT) from error
        finally:
            attributes[name] = own
