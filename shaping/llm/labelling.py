"""ONI's host side: captions go out to the judge, and labels come back into the state."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shaping.contract import Metrics, Service, State, Streams, Transition
from shaping.errors import ShapingError
from shaping.llm import captions
from shaping.llm.annotator import Annotator
from shaping.llm.judges import HELPFUL

LEDGER_SIZE = 10_000  # the most captions whose earnings are remembered


class Labels:
    """Every score that a run has received, in order of arrival.

    Attributes:
        scores: By caption.
        helpful: How many of them are above ``HELPFUL``.
    """

    def __init__(self) -> None:
        self.scores: dict[str, float] = {}
        self.helpful = 0
        self._order: list[str] = []

    def __len__(self) -> int:
        return len(self._order)

    def add(self, scores: Mapping[str, float]) -> dict[str, float]:
        """Keep the scores of captions that have none yet, and return those."""
        new = {caption: score for caption, score in scores.items() if caption not in self.scores}
        self.scores |= new
        self._order += new
        self.helpful += sum(score > HELPFUL for score in new.values())
        return new

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw distinct captions with equal chances; return their bytes and their scores.

        The first is always the empty caption, which is never judged and never helpful.
        """
        drawn = ["", *(self._order[i] for i in rng.integers(len(self), size=size - 1))]
        texts = np.array([captions.encode(caption).text for caption in drawn])
        return texts, np.array([self.scores.get(caption, 0.0) for caption in drawn], np.float32)


# Takes the state, all labels, the new ones among them, and randomness.
Absorb = Callable[[State, Labels, Mapping[str, float], np.random.Generator], tuple[State, Metrics]]


class Labelling(Service):
    """Keeps an annotator supplied, and passes what it returns to ``absorb``."""

    def __init__(self, annotator: Annotator, absorb: Absorb, goal: str, seed: int) -> None:
        self._annotator, self._absorb, self._goal, self._seed = annotator, absorb, goal, seed
        self._labels = Labels()
        self._earned: Counter[str] = Counter()
        self._exchanges = 0

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        (reward,) = streams.values()
        seen, earned = _tally(rollout.next_features["caption"], rollout.valid, reward)
        self._earned.update(earned)
        if len(self._earned) > LEDGER_SIZE:
            self._earned = Counter(dict(self._earned.most_common(LEDGER_SIZE // 2)))

        unlabelled = {text: n for text, n in seen.items() if text not in self._labels.scores}
        self._annotator.submit(unlabelled)
        new = self._labels.add(self._annotator.collect())
        self._exchanges += 1
        rng = np.random.default_rng([self._seed, self._exchanges])
        state, metrics = self._absorb(state, self._labels, new, rng)
        return state, metrics | {
            "labels": len(self._labels),
            "positive_labels": self._labels.helpful,
            "backlog": self._annotator.backlog,
            "unlabelled_share": sum(unlabelled.values()) / max(1, sum(seen.values())),
        }

    def summary(self) -> dict[str, Any]:
        return {
            "labels": len(self._labels),
            "positive_labels": self._labels.helpful,
            "most_rewarded": [
                {"caption": caption, "reward": reward}
                for caption, reward in self._earned.most_common(10)
            ],
        }

    def snapshot(self) -> Any:
        return {
            "goal": self._goal,
            "labels": self._labels.scores,
            "earned": self._earned,
            "exchanges": self._exchanges,
        }

    def restore(self, snapshot: Any) -> None:
        if snapshot["goal"] != self._goal:
            raise ShapingError(
                f"These labels were made for the goal {snapshot['goal']!r}, not {self._goal!r}. "
                "Load them with that goal."
            )
        self._labels = Labels()
        self._labels.add(snapshot["labels"])
        self._earned, self._exchanges = Counter(snapshot["earned"]), snapshot["exchanges"]

    def close(self) -> None:
        self._annotator.close()


def _tally(
    caption: captions.Caption, valid: Any, reward: Any
) -> tuple[dict[str, int], dict[str, float]]:
    """Return how often each caption of a rollout was seen, and what each earned."""
    mask = np.asarray(valid & caption.present)
    keys = np.asarray(caption.key)[mask].view(np.uint64)[:, 0]
    _, first, index, times = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    texts = [captions.decode(text) for text in np.asarray(caption.text)[mask][first]]
    totals = np.bincount(index, np.asarray(reward)[mask]).tolist()
    earned = {text: total for text, total in zip(texts, totals, strict=True) if total}
    return dict(zip(texts, times.tolist(), strict=True)), earned
