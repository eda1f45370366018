"""Writing down a toy-text task, by acting out each outcome in its table."""

import contextlib
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from shaping.auditing.audited_env import AuditedEnv, AuditedStep
from shaping.auditing.errors import AT_LIMIT, CHANCE, MEMORY, UNTRUE, WRAPPED, Incomplete, Inexact
from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.hidden_state import HiddenState, Reading, difference
from shaping.auditing.model import Edge, TabularModel, alike, check_limits
from shaping.runtime.on_host import OnHost

_STAGED = "P", "initial_state_distrib", "reset", "step", "_batch"


class Outcome(NamedTuple):
    chance: float
    successor: int
    reward: float
    terminated: bool


def is_deterministic(inner: Any) -> bool:
    rows = (inner.P[s][a] for s, a in np.ndindex(len(inner.P), len(inner.P[0])))
    return all(sum(chance > 0 for chance, *_ in row) == 1 for row in rows)


def read_table(
    subject: AuditedEnv, hidden: HiddenState, seed: int, max_states: int, deadline: float
) -> TabularModel:
    """Act out each outcome under all the wrappers, as the first step of an episode.

    That stands for every other step if the hidden state after it is the same as at the start of an
    episode in its successor, by induction.
    """
    inner: Any = subject.env.unwrapped
    if subject.env.action_space != inner.action_space:
        raise Inexact(WRAPPED)
    stage = _Stage(subject, hidden, seed)
    names = np.flatnonzero(inner.initial_state_distrib).tolist()
    index, depths = {name: s for s, name in enumerate(names)}, [0] * len(names)
    edges: list[list[list[Edge]]] = []
    looks: dict[Hashable, int] = {}
    with mock.patch.multiple(inner, reset=stage.reset, step=stage.step):
        for s, name in enumerate(names):  # which grows
            check_limits(len(names), max_states, deadline)
            if looks.setdefault(fingerprint(stage.start(name)), s) != s:
                raise Inexact("the observation does not show the state")
            stage.compare(name)
            edges.append([[] for _ in range(len(inner.P[name]))])
            for a, row in enumerate(edges[s]):
                for outcome in (Outcome(*each) for each in inner.P[name][a] if each[0]):
                    step, successor = stage.act_out(name, a, outcome), int(outcome.successor)
                    if not outcome.terminated and successor not in index:
                        index[successor] = len(names)
                        names.append(successor)
                        depths.append(depths[s] + 1)
                    target = None if step.terminated else index.get(successor, s)
                    paid = np.array([step.task, step.shaped])
                    row.append(Edge(outcome.chance, target, fingerprint(step.obs), paid))
        stage.start(names[0])
        stage.compare(names[0])
    starts = {seen: (s, inner.initial_state_distrib[names[s]]) for seen, s in looks.items()}
    return TabularModel(edges, starts, names, depths, 0, 0, f"the table of {len(names):,} states")


class _Stage:
    """Runs the bare environment's own ``reset`` and ``step``, with one possibility left to each."""

    def __init__(self, subject: AuditedEnv, hidden: HiddenState, seed: int) -> None:
        self._subject, self._hidden = subject, hidden
        self._inner: Any = subject.env.unwrapped
        self._reset, self._step = self._inner.reset, self._inner.step
        self._seeds = itertools.count(seed)  # so that whatever a reset draws differs
        self._readings: dict[int, Reading] = {}
        self._state = 0
        self._script: tuple[int, Outcome] | None = None
        self._lots: Any = None
        self._unread = {*_STAGED, *hidden.unread}
        self._info: dict[str, Any] | None = None
        if isinstance(self._inner, OnHost):  # it steps by its table, from a state out of our reach
            self._info = self._reset(seed=seed)[1]
            if read := self._info.keys() & hidden.names_in(hidden.layers[:-1]):
                raise Inexact(f"the reward reads info[{min(read)!r}], which the table lacks")

    def start(self, state: int) -> Any:
        self._state = state
        return self._subject.reset(next(self._seeds))

    def act_out(self, state: int, action: int, outcome: Outcome) -> AuditedStep:
        step = self._once(state, action, outcome, False)
        if not step.terminated:
            self.compare(int(outcome.successor))
        if not step.terminated and self._subject.has_time_limit:
            cut = self._once(state, action, outcome, True)
            if not alike(cut.shaped, step.shaped):
                raise Inexact(AT_LIMIT)
        return step

    def compare(self, state: int) -> None:
        """Insist that the hidden state is what it has always been in ``state``."""
        now = self._hidden.read(self._hidden.layers, self._unread)
        if varying := difference(self._readings.setdefault(state, now), now):
            raise Incomplete(f"{MEMORY}: {varying} varies in one state")

    def reset(self, **arguments: Any) -> Any:
        inner, info = self._inner, self._info
        if self._script:
            raise Inexact(WRAPPED)
        if info is None:
            only = np.eye(1, len(inner.initial_state_distrib), self._state)[0]
            with self._with("initial_state_distrib", only):
                info = self._reset(**arguments)[1]
        inner.s, self._lots = self._state, self._drawn()  # toy-text tasks keep their state in s
        return self._state, dict(info)

    def step(self, action: Any) -> Any:
        if not self._script or action != self._script[0]:
            raise Inexact(WRAPPED)
        (_, (chance, successor, reward, terminated)), self._script = self._script, None
        if self._info is not None:
            self._inner.s = successor
            return successor, reward, terminated, False, dict(self._info)
        before = self._drawn()
        with self._with("P", {self._state: {int(action): [(1.0, successor, reward, terminated)]}}):
            obs, paid, ended, _, info = self._step(action)
        after, lots = self._drawn(), self._inner.np_random
        lots.bit_generator.state = before
        lots.random()  # it may draw its outcome, and nothing else
        is_true = after in (before, self._drawn()) and alike(paid, reward)
        if not is_true or (fingerprint(obs), bool(ended)) != (successor, bool(terminated)):
            raise Incomplete(UNTRUE)
        lots.bit_generator.state = before
        return obs, paid, ended, False, info | ({"prob": chance} if "prob" in info else {})

    def _once(self, state: int, action: int, outcome: Outcome, cut: bool) -> AuditedStep:
        self.start(state)
        self._script = action, outcome
        step = self._subject.step(action, cut)
        if self._script:
            raise Inexact(WRAPPED)
        if self._drawn() != self._lots:
            raise Inexact(CHANCE)
        return step

    def _drawn(self) -> Any:
        return self._inner.np_random.bit_generator.state

    @contextlib.contextmanager
    def _with(self, name: str, value: Any) -> Iterator[None]:
        attributes = vars(self._inner)
        if name not in attributes:
            raise Incomplete(f"the task's {name} is no plain attribute")
        own, attributes[name] = attributes[name], value
        try:
            yield
        except Exception as error:  # the task's code may want more of its table
            raise Incomplete(UNTRUE) from error
        finally:
            attributes[name] = own
