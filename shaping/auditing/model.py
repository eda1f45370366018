"""A small task as a table, with both the task reward and the shaped reward."""

import dataclasses
import math
import time
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from shaping.auditing.episodes import AuditedEpisode, Player
from shaping.auditing.errors import INCONSISTENT, MEMORY, Inexact
from shaping.auditing.fingerprints import fingerprint
from shaping.core.mdp import MDP


class Edge(NamedTuple):
    """One outcome of an action. ``target`` is None if it terminates.

    Attributes:
        seen: The fingerprint of the observation.
        rewards: The task reward and the shaped reward, at an episode's first step.
        slopes: What each elapsed step adds to them.
    """

    probability: float
    target: int | None
    seen: Hashable
    rewards: np.ndarray
    slopes: np.ndarray | float = 0.0


@dataclasses.dataclass(frozen=True)
class TabularModel:
    """The states that can be reached.

    Attributes:
        edges: By state and action.
        starts: The state that each first observation shows, and its probability.
        names: Each state's number in the table, or the actions that lead to it.
        depths: The earliest step at which each can be reached.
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
        """Return it with the task reward (0) or the shaped reward (1), or with that one's slope."""
        firsts, probabilities = zip(*self.starts.values(), strict=True)
        start = np.bincount(firsts, probabilities, len(self.edges))
        outcomes = []
        for s, a, edge in self.each():
            reward = (edge.slopes + np.zeros(2) if slopes else edge.rewards)[which]
            outcomes.append((s, a, edge.probability, edge.target or 0, reward, edge.target is None))
        return MDP.from_outcomes(outcomes, (len(self.edges), len(self.edges[0])), start)

    def player(self, plan: np.ndarray) -> Player:
        """Follow ``plan[t, s]``, and its last row from then on."""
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
        """Raise ``Inexact`` if ``episode`` contradicts the model."""
        if episode.keys[0] not in self.starts:
            raise Inexact(INCONSISTENT)
        s: Any = self.starts[episode.keys[0]][0]
        # The step at the time limit is left out, since a guard may cancel its bonuses there.
        for t, action in enumerate(episode.actions[: episode.limit and episode.limit - 1]):
            ends = episode.terminated and t + 1 == len(episode)
            options = [
                (edge, edge.rewards + t * edge.slopes)
                for edge in self.edges[s][int(action) - self.first_action]
                if (edge.seen, edge.target is None) == (episode.keys[t + 1], ends)
            ]
            if not (options := [o for o in options if is_close(o[1][0], episode.task[t])]):
                raise Inexact(INCONSISTENT)
            if not any(is_close(both[1], episode.shaped[t]) for _, both in options):
                raise Inexact(MEMORY)
            s = options[0][0].target


def is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-5, abs_tol=1e-7)


def check_limits(states: int, max_states: int, deadline: float) -> None:
    if states > max_states:
        raise Inexact(f"the task has more than max_states={max_states:,} states")
    if time.monotonic() > deadline:
        raise Inexact(f"the time ran out after {states:,} states")
