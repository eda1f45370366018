"""A sweep's best trial, and whether it is really better than the others."""

import dataclasses
from typing import Any, Self

import optuna
from optuna.trial import FrozenTrial, TrialState

from experiments.runs import ties


@dataclasses.dataclass(frozen=True)
class Winner:
    """The trial with the highest value.

    Attributes:
        tied: The numbers of all trials with that value, if their settings differ.
        beat_another: Whether some trial scored less, or was pruned for being behind.
    """

    trial: FrozenTrial
    tied: list[int]
    beat_another: bool

    @classmethod
    def of(cls, study: optuna.Study) -> Self:
        best = study.best_trial
        ranked = study.get_trials(False, [TrialState.COMPLETE, TrialState.PRUNED])
        finished = (trial for trial in ranked if trial.state == TrialState.COMPLETE)
        equals = [trial for trial in finished if ties.equal(trial.value, best.value)]
        differ = any(trial.params != best.params for trial in equals)
        return cls(best, [trial.number for trial in equals if differ], len(equals) < len(ranked))

    @property
    def heading(self) -> str:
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
        }
