"""``multi_fidelity`` for captions: a small judge labels all, and a large one corrects a few."""

import functools
import zlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from shaping.core.contract import Metrics, Service, State, Streams, Transition, static
from shaping.core.traits import Metric, Traits
from shaping.core.words import split
from shaping.judges.cache import LabelCache
from shaping.judges.judge import FORBIDDEN, Judge, ask
from shaping.methods.llm_feedback.judged import JudgeSetting
from shaping.methods.llm_feedback.oni import Retrieval
from shaping.methods.llm_feedback.online import LabellingService, with_values
from shaping.nn.fidelity import FEATURES, Estimate, design
from shaping.storage.ledger import Ledger
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Fraction, Mark, Natural, NonNegative

MOST_CALLS = 32  # after one rollout, since training waits for them


class TwoJudges(Retrieval, stored_as="TwoJudges"):
    """ONI's retrieval, with an estimate of the costly judge's score in place of the cheap one's.

    Attributes:
        judge: The cheap judge.
        high: The costly judge, unless that is the ``server``.
        share: The most calls of the costly judge, as a share of the distinct captions.
        budget: The most calls in all.
        caution: The standard deviations that are taken off an estimate.
    """

    name: ClassVar[str] = "multi_fidelity"

    high: JudgeSetting | None = static(None)
    share: Fraction = static(0.05)
    budget: Annotated[Natural, Mark.MAY_CHANGE_ON_RESUME] | None = static(None)
    caution: NonNegative = 0.5

    def traits(self) -> Traits:
        return super().traits().reporting(calls=Metric(plotted=True))

    def start_service(self, seed: int) -> Service:
        if bool(self.high) == bool(self.server):
            raise ShapingError("Name the costly judge once: as high, or else as the server.")
        return _SecondOpinions(self, seed)


class Correction:
    """Learns the costly judge's scores from the cheap judge's, and from a caption's words."""

    def __init__(self, caution: float) -> None:
        self._caution, self._estimate, self._known = caution, Estimate.prior(), dict[str, float]()

    def learn(self, labels: Sequence[Sequence[Any]]) -> None:
        """Each label is a caption, its cheap score and its costly one."""
        self._known = {text: high for text, _, high in labels}
        rows = _rows({text: low for text, low, _ in labels})
        self._estimate = Estimate.fitted(rows, np.array(list(self._known.values())))

    def least_sure(self, cheap: Mapping[str, float], count: int) -> list[str]:
        texts = [text for text in cheap if text not in self._known]
        rows = _rows({text: cheap[text] for text in texts})
        return [texts[i] for i in self._estimate.least_sure(rows, count)]

    def __call__(self, cheap: Mapping[str, float]) -> dict[str, float]:
        estimates = zip(cheap, self._estimate(_rows(cheap), self._caution).tolist(), strict=True)
        return {text: self._known.get(text, max(score, 0)) for text, score in estimates}


def _rows(cheap: Mapping[str, float]) -> np.ndarray:
    words = np.array([*map(_hashed_words, cheap)]).reshape(len(cheap), FEATURES)
    return np.asarray(design(np.array(list(cheap.values()), np.float64), words))


@functools.lru_cache(2**14)
def _hashed_words(text: str) -> np.ndarray:
    places = [zlib.crc32(word.encode(errors="replace")) % FEATURES for word in set(split(text))]
    return np.bincount(np.array(places, int), minlength=FEATURES) / max(len(places), 1) ** 0.5


class _SecondOpinions(LabellingService):
    def __init__(self, method: TwoJudges, seed: int) -> None:
        super().__init__(method.replace(server=None), seed)
        self._own, self._ledger = method, Ledger(method.share, method.budget)
        self._correction, self._learned = Correction(float(method.caution)), 0
        self._costly: tuple[Judge, LabelCache | None] | None = None

    def preview(self, state: State, rollout: Transition) -> State:
        return state  # a cheap label must not be used before it is corrected

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        state, metrics = super().exchange(state, rollout, streams)
        ledger, cheap = self._ledger, self.labels.scores
        stale = dict(list(cheap.items())[ledger.samples :])
        self._call(ledger.grant(len(stale), MOST_CALLS), cheap)
        if self._learned != len(ledger.labels):
            self._correction.learn(ledger.labels)
            self._learned, stale = len(ledger.labels), cheap
        values = {
            text: -1.0 if min(score, cheap[text]) < FORBIDDEN else self._own.reward_for(score)
            for text, score in self._correction(stale).items()
        }
        state = state.replace(shared=with_values(state.shared, values))
        return state, metrics | {"calls": ledger.calls}

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"costly_calls": self._ledger.calls}

    def snapshot(self) -> Any:
        return super().snapshot() | {"ledger": self._ledger.snapshot()}

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot)
        self._ledger.restore(snapshot["ledger"])
        self._learned = 0

    def close(self) -> None:
        super().close()
        if self._costly:
            self._costly[0].close()

    def _call(self, granted: range, cheap: Mapping[str, float]) -> None:
        if not granted:
            return
        costly = self._own.replace(judge=self._own.high or TwoJudges.judge)
        judge, cache = self._costly = self._costly or costly.start_cached_judge(self.usage)
        scores = ask(judge, self.goal, self._correction.least_sure(cheap, len(granted)), cache)
        labels = ([text, cheap[text], score] for text, score in scores.items())
        self._ledger.record(dict(zip(granted, labels, strict=False)))
