"""A sweep's best trial, and whether it is really better than the others."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import optuna
from optuna.trial import FrozenTrial, TrialState

from experiments.runs import ties


def unpaid_ties(finished: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Return the trials with the highest value, if the task paid in none of them."""
    equals = _highest(finished, lambda trial: trial.value)
    return equals if all(trial.user_attrs.get("task_paid") is False for trial in equals) else []


def _highest(
    trials: Sequence[FrozenTrial], measure: Callable[[FrozenTrial], Any]
) -> list[FrozenTrial]:
    best = max(map(measure, trials))
    return [trial for trial in trials if ties.equal(measure(trial), best)]


@dataclasses.dataclass(frozen=True)
class Winner:
    """The trial with the highest value. If the task never paid, coverage breaks a tie.

    Attributes:
        tied: The numbers of all trials that are as good, if their settings differ.
        beat_another: Whether some trial was worse, or was pruned for being behind.
        by_coverage: Whether coverage broke a tie.
    """

    trial: FrozenTrial
    tied: list[int]
    beat_another: bool
    by_coverage: bool

    @classmethod
    def of(cls, study: optuna.Study) -> Self:
        ranked = study.get_trials(False, [TrialState.COMPLETE, TrialState.PRUNED])
        finished = [trial for trial in ranked if trial.state == TrialState.COMPLETE]
        best, equals = study.best_trial, _highest(finished, lambda trial: trial.value)
        if unpaid := unpaid_ties(finished):
            equals = _highest(unpaid, lambda trial: trial.user_attrs["coverage"])
            best = equals[0]
        differ = any(trial.params != best.params for trial in equals)
        tied = [trial.number for trial in equals if differ]
        return cls(best, tied, len(equals) < len(ranked), len(equals) < len(unpaid))

    @property
    def heading(self) -> str:
        if self.by_coverage:
            return "The task never paid, so coverage breaks the tie. The widest"
        if not self.tied:
            return "The best"
        if self.beat_another:
            return f"{len(self.tied)} trials are tied for the best. One of them"
        return (
            f"There is no winner: all {len(self.tied)} finished trials are tied. More steps, wider "
            "ranges or objective=area may tell them apart.\nbest.yaml holds"
        )

    def summary(self) -> dict[str, Any]:
        won = self.beat_another or not self.tied
        return {
            "best_trial": self.trial.number if won else None,
            "best_value": self.trial.value,
            "best": self.trial.params,
            "tied_trials": self.tied,
            "by_coverage": self.by_coverage,
        }
