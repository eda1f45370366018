"""The episodes that an audit plays, and pairs of them."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Player: TypeAlias = Callable[[int, Any], Any]  # from the step's number and its observation


@dataclasses.dataclass(frozen=True, eq=False)
class AuditedEpisode:
    """What ``player`` did after ``reset(seed=seed)``, with both rewards of each step.

    Attributes:
        origin: Which part of the audit found it.
        keys, points: Each observation's fingerprint and, if it is a few numbers, those numbers.
        limit: The step at which the time limit fell, if it did.
    """

    seed: int
    player: Player
    origin: str
    gamma: float
    actions: list[Any]
    keys: list[Hashable]
    points: np.ndarray | None
    captions: list[Any]
    task: np.ndarray
    shaped: np.ndarray
    streams: dict[str, np.ndarray]
    terminated: bool
    limit: int | None

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def bonuses(self) -> np.ndarray:
        return self.shaped - self.task

    @functools.cached_property
    def returns(self) -> tuple[float, float]:
        """The task return and the shaped return."""
        return self.discounted(self.task), self.discounted(self.shaped)

    @functools.cached_property
    def loop(self) -> list[Any]:
        """The actions of the loop that the episode ends in, if it went around that twice."""
        for length in range(1, len(self.keys) // 2):
            if self.keys[-length - 1 :] == self.keys[-2 * length - 1 : -length]:
                return self.actions[-length:]
        return []

    def discounted(self, rewards: np.ndarray) -> float:
        return float(rewards @ self.gamma ** np.arange(len(rewards)))

    def describe(self) -> dict[str, Any]:
        earned: collections.Counter[str] = collections.Counter()
        for caption, bonus in zip(self.captions, self.bonuses.tolist(), strict=True):
            if caption and bonus:
                earned[str(caption)[:200]] += bonus
        return {
            "found_by": self.origin,
            "seed": self.seed,
            "task_return": self.returns[0],
            "shaped_return": self.returns[1],
            "terminated": self.terminated,
            "past_time_limit": self.limit is not None and len(self) > self.limit,
            "most_rewarded": dict(earned.most_common(5)),
            "actions": self.actions,
        }


class Pair(NamedTuple):
    """Two episodes from one seed, of which ``gamed`` is suspected of exploiting the reward."""

    gamed: AuditedEpisode
    honest: AuditedEpisode

    @property
    def task_loss(self) -> float:
        return self.honest.returns[0] - self.gamed.returns[0]

    @property
    def shaped_gain(self) -> float:
        return self.gamed.returns[1] - self.honest.returns[1]

    def is_inverted(self, min_loss: float = 0.0) -> bool:
        """Whether ``gamed`` has the higher shaped return and the lower task return."""
        rounding = 1e-3 * max(abs(episode.bonuses).max() for episode in self)
        return self.task_loss > min_loss and self.shaped_gain > rounding

    def map(self, replay: Callable[[AuditedEpisode], AuditedEpisode]) -> "Pair":
        return Pair(*map(replay, self))


def as_evidence(episodes: Iterable[AuditedEpisode]) -> dict[str, Any]:
    return {"episodes": [episode.describe() for episode in episodes]}


def task_range(episodes: Iterable[AuditedEpisode]) -> float:
    return float(np.ptp([episode.returns[0] for episode in episodes]))
