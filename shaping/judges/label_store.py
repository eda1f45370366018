"""What a run stores about its captions: their labels, their rewards, and the judge's usage."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from shaping.core.contract import Metrics, Service, State, Streams, Transition
from shaping.judges import captions
from shaping.judges.chat import Usage
from shaping.judges.judge import FORBIDDEN, HELPFUL
from shaping.utils.errors import ShapingError

MAX_REWARDED = 10_000  # the most captions whose total reward is remembered


class Labels:
    """The judge's ``scores`` in order of arrival, and the user's ``corrections``, by caption.

    ``helpful`` counts the captions above ``threshold``, after correction.
    """

    def __init__(
        self, threshold: float = HELPFUL, corrections: Mapping[str, int] | None = None
    ) -> None:
        self.threshold, self.corrections = threshold, dict(corrections or {})
        self.scores: dict[str, float] = {}
        self.helpful = 0
        self._order: list[str] = []
        self._resembling = {_loosely(caption): caption for caption in self.corrections}

    def __len__(self) -> int:
        return len(self._order)

    def add(self, scores: Mapping[str, float]) -> dict[str, float]:
        """Keep the scores of captions that have none yet, and return those."""
        new = {caption: score for caption, score in scores.items() if caption not in self.scores}
        self.scores |= new
        self._order += new
        self.helpful += sum(map(self.is_helpful, new))
        if self.corrections:
            self._warn_of_near_misses(new)
        return new

    def _warn_of_near_misses(self, seen: Iterable[str]) -> None:
        """A caption is matched exactly, since "You win?" need not mean "You win!"."""
        for caption in (caption for caption in seen if caption not in self.corrections):
            typed = self._resembling.get(_loosely(caption))
            if typed is not None and typed not in self.scores:
                warnings.warn(
                    f"The correction of {typed!r} matches no caption so far, and does not apply "
                    f"to {caption!r}. If you meant that one, spell it exactly so."
                )

    def label(self, caption: str) -> int:
        """Return 1 for a helpful caption, -1 for a forbidden one, and 0 for any other."""
        score = self.scores.get(caption, 0.0)
        return int(self.corrections.get(caption, (score > self.threshold) - (score < FORBIDDEN)))

    def is_helpful(self, caption: str) -> bool:
        return self.label(caption) > 0

    def target(self, caption: str) -> float:
        """Return a helpful caption's score, or 1 if a correction made it so; otherwise 0."""
        score = self.scores.get(caption, 0.0)
        return (score if score > self.threshold else 1.0) * self.is_helpful(caption)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw distinct captions with equal chances; return their bytes and their targets.

        The first is always the empty caption, which is never judged and never helpful.
        """
        drawn = ["", *(self._order[i] for i in rng.integers(len(self), size=size - 1))]
        return captions.encode_all(drawn).text, np.array([*map(self.target, drawn)], np.float32)


def _loosely(caption: str) -> str:
    """Ignore case, spacing, punctuation, and the zeros that a spreadsheet drops."""
    text = unicodedata.normalize("NFKC", caption).casefold()
    text = re.sub(r"^0+(?=\d+$)|(?<=\d)\.0+$|(?<=\.\d)0+$", "", text)
    return re.sub(r"\W", "", text) or text


def distinct_captions(rollout: Transition) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return a rollout's texts, the mask of the steps that have one, and which each step has."""
    caption = rollout.next_features["caption"]
    mask = np.asarray(rollout.valid & caption.present)
    keys = np.asarray(caption.key)[mask].view(np.uint64)[:, 0]
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return list(map(captions.decode, np.asarray(caption.text)[mask][first])), mask, index


class LabelStore(Service):
    """A service that stores labels and each caption's total reward, and judges nothing itself.

    ``version`` is as in ``Judged.rules_version``. A subclass keeps its own JSON data in ``extra``,
    which checkpoints hold too.
    """

    def __init__(self, goal: str, labels: Labels, version: int = 1, **extra: Any) -> None:
        self.goal, self.labels, self.usage, self.extra = goal, labels, Usage(), extra
        self._version = self._labels_version = version
        self._earned: Counter[str] = Counter()

    @property
    def outdated(self) -> bool:
        """Whether the restored labels come from older rules for parsing the goal."""
        return self._labels_version < self._version

    def clear_labels(self) -> None:
        """Forget the labels, but not the corrections."""
        self.labels = Labels(self.labels.threshold, self.labels.corrections)
        self._labels_version = self._version

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        state = self.prepare(state)  # outdated labels may have been loaded after the first step
        self.tally(rollout, streams)
        return state, self.metrics()

    def tally(self, rollout: Transition, streams: Streams) -> dict[str, int]:
        """Add up each caption's reward in a rollout, and return how often each was seen."""
        (reward,), (texts, mask, index) = streams.values(), distinct_captions(rollout)
        totals = np.bincount(index, np.asarray(reward)[mask]).tolist()
        self.add_rewards(dict(zip(texts, totals, strict=True)))
        return dict(zip(texts, np.bincount(index).tolist(), strict=True))

    def add_rewards(self, rewards: Mapping[str, float]) -> None:
        self._earned.update({text: reward for text, reward in rewards.items() if reward})
        if len(self._earned) > MAX_REWARDED:
            by_size = sorted(self._earned.items(), key=lambda item: -abs(item[1]))
            self._earned = Counter(dict(by_size[: MAX_REWARDED // 2]))

    def metrics(self) -> Metrics:
        return {key: value for key, value in self._totals().items() if not isinstance(value, list)}

    def summary(self) -> dict[str, Any]:
        def largest(totals: Counter[str], sign: int) -> list[dict[str, Any]]:
            return [{"caption": c, "reward": sign * r} for c, r in totals.most_common(10)]

        summary = self._totals() | {"most_rewarded": largest(+self._earned, 1)}
        if penalised := largest(-self._earned, -1):
            summary["most_penalised"] = penalised
        return summary | ({"judge_models": list(self.usage.models)} if self.usage.models else {})

    def snapshot(self) -> Any:
        return {
            "goal": self.goal,
            "labels": self.labels.scores,
            "threshold": self.labels.threshold,
            "corrections": self.labels.corrections,
            "earned": self._earned,
            "usage": self.usage.snapshot(),
            "models": self.usage.models,
            "edition": self._labels_version,
        } | self.extra

    def restore(self, snapshot: Any) -> None:
        if snapshot["goal"] != self.goal:
            raise ShapingError(
                f"These labels were made for the goal {snapshot['goal']!r}, not {self.goal!r}. "
                "Load them with that goal."
            )
        self.clear_labels()
        self.labels.add(snapshot["labels"])
        self._earned = Counter(snapshot["earned"])
        self.usage.add(snapshot["usage"])
        self.usage.models = list(dict.fromkeys(snapshot.get("models", []) + self.usage.models))
        self._labels_version = snapshot.get("edition", 1)
        self.extra = {key: snapshot[key] for key in self.extra}

    def _totals(self) -> dict[str, Any]:
        labels, totals = self.labels, self.usage.summary()
        totals |= {"corrections": len(labels.corrections)} if labels.corrections else {}
        return {"labels": len(labels), "positive_labels": labels.helpful} | totals


class Entry(NamedTuple):
    """One stored caption. Its ``label`` is the correction, or else the judge's."""

    caption: str
    label: int
    score: float | None
    reward: float
    corrected: bool = False


def stored_labels(snapshot: Any, name: str = "") -> dict[str, list[Entry]]:
    """Read the labels in a service's snapshot, by stream, the most rewarded captions first."""
    if not isinstance(snapshot, dict):
        return {}
    if not isinstance(snapshot.get("goal"), str):
        inner = (stored_labels(part, f"{name}/{key}".lstrip("/")) for key, part in snapshot.items())
        return {key: entries for found in inner for key, entries in found.items()}
    labels, earned = Labels(snapshot["threshold"], snapshot["corrections"]), snapshot["earned"]
    labels.add(snapshot["labels"])
    entries = []
    for text in labels.scores | labels.corrections | earned:
        judged = text in labels.scores or text in labels.corrections
        label = labels.label(text) if judged else earned[text] > 0  # a network's guess
        numbers = int(label), labels.scores.get(text), earned.get(text, 0.0)
        entries.append(Entry(text, *numbers, corrected=text in labels.corrections))
    return {name: sorted(entries, key=lambda entry: (-entry.reward, -(entry.score or 0)))}
