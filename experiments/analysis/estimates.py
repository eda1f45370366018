"""Statistics for a few runs on each of a few tasks (Agarwal et al., 2021).

``Scores`` hold an array of runs for each task. Intervals resample the runs within each task.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import stats

from experiments.runs import ties

Scores: TypeAlias = Sequence[np.ndarray]
RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN if a task has only one run."""

    value: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        interval = "" if np.isnan(self.low) else f" ({self.low:z.2f} to {self.high:z.2f})"
        return f"{self.value:z.2f}{interval}"


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all runs."""
    return _estimate(lambda *tasks: stats.trim_mean(np.concatenate(tasks, -1), 0.25, -1), scores)


def improvement(scores: Scores, others: Scores) -> Estimate:
    """The chance that a run beats one of ``others`` on a random task, with a tie as half."""

    def chance(*tasks: np.ndarray) -> np.ndarray:
        pairs = zip(tasks[: len(scores)], tasks[len(scores) :], strict=True)
        leads = [_lead(x[..., :, None], y[..., None, :]).mean(axis=(-2, -1)) for x, y in pairs]
        return (1 + np.mean(leads, axis=0)) / 2

    return _estimate(chance, [*scores, *others])


def profile(scores: Scores, levels: np.ndarray) -> Estimate:
    """For each level, the share of a random task's runs that score above it."""

    def shares(*tasks: np.ndarray) -> np.ndarray:
        return np.mean([np.less.outer(levels, runs).mean(axis=-1) for runs in tasks], axis=0)

    return _estimate(shares, scores)


def _lead(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A result that was read from a file is rounded, and still ties with its equal."""
    return np.where(abs(one - other) <= ties.TOLERANCE, 0.0, np.sign(one - other))


def _estimate(statistic: Callable[..., Any], samples: Scores) -> Estimate:
    value = statistic(*samples)
    if min(map(len, samples)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    found = stats.bootstrap(
        samples,
        lambda *drawn, axis: statistic(*drawn),
        n_resamples=RESAMPLES,
        batch=200,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return Estimate(value, *found.confidence_interval)
