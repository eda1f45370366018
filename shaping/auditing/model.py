"""A small task written down with both rewards."""

import dataclasses
import math
import time
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from shaping.auditing.audited_env import AuditedEpisode, Player
from shaping.auditing.errors import MEMORY, UNTRUE, Inexact
from shaping.auditing.fingerprints import fingerprint
from shaping.core.mdp import MDP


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
class TabularModel:
    """The states that can be reached.

    Attributes:
        edges: By state and action.
        starts: The state behind each first observation, and its chance.
        names: Each state's number in the table, or the actions that lead to it.
        depths: The earliest step at which each can be met.
        limit: Up to this step, the rewards may depend on the time.
        scope: What it describes, for the report.
        doubt: Why it proves nothing, if so. Its best policies are still worth playing.
        is_one_level: Whether other seeds may give other levels.
    """

    edges: list[list[list[Edge]]]
    starts: dict[Hashable, tuple[int, float]]
    names: list[Any]
    depths: list[int]
    first_action: int
    limit: int
    scope: str
    doubt: str = ""
    is_one_level: bool = False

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

    def check(self, episode: AuditedEpisode) -> None:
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
