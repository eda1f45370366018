"""A warning that the shaped return rises in training while the task return falls."""

import dataclasses
import itertools
import math
import statistics
import warnings
from typing import NamedTuple

MIN_EPISODES, MIN_READINGS = 20, 3  # of a period
PERIODS = 3  # that must all show it
SIGMAS = 3


class Period(NamedTuple):
    """Mean returns of training episodes, and the standard error of the task's."""

    steps: int
    task: float
    shaped: float
    error: float


@dataclasses.dataclass
class RewardHackingMonitor:
    """Cuts training into periods, and warns once. Its fields are plain data, for a checkpoint.

    Attributes:
        readings: Of the period under way: episodes, and the sums of both returns.
    """

    periods: list[Period] = dataclasses.field(default_factory=list)
    readings: list[tuple[int, float, float]] = dataclasses.field(default_factory=list)
    warned: bool = False

    def __post_init__(self) -> None:
        self.periods = [Period(*period) for period in self.periods]

    @property
    def best(self) -> Period:
        """The latest of the periods with the highest task return."""
        return max(reversed(self.periods), key=lambda period: period.task)

    def add(self, episodes: int, task: float, shaped: float) -> None:
        if self.readings and not self.readings[-1][0]:  # one reading for each that ends an episode
            shaped += self.readings.pop()[2]
        self.readings.append((episodes, task, shaped))

    def close_period(self, steps: int) -> bool:
        """End the period if it holds enough episodes; return whether it then is the best."""
        means = [task / count for count, task, _ in self.readings if count]
        episodes = sum(reading[0] for reading in self.readings)
        if episodes < MIN_EPISODES or len(means) < MIN_READINGS:
            return False
        _, task, shaped = (sum(column) / episodes for column in zip(*self.readings, strict=True))
        # From differences of neighbours, so that a trend does not count as noise.
        variance = statistics.fmean((a - b) ** 2 for a, b in itertools.pairwise(means)) / 2
        self.periods.append(Period(steps, task, shaped, math.sqrt(variance / len(means))))
        self.readings = []
        self._check()
        return self.best.steps == steps

    def _check(self) -> None:
        best, now = self.best, self.periods[-1]
        span = best.task - min(period.task for period in self.periods)

        def diverged(period: Period) -> bool:
            noise = SIGMAS * math.hypot(best.error, period.error)
            fell = best.task - period.task > max(noise, span / 10)
            return fell and period.steps > best.steps and period.shaped > best.shaped

        if not self.warned and all(map(diverged, self.periods[-PERIODS:])):
            self.warned = True
            warnings.warn(
                f"Since step {best.steps:,} the shaped return has risen from {best.shaped:.3g} to "
                f"{now.shaped:.3g}, while the task's has fallen from {best.task:.3g} to "
                f"{now.task:.3g}. The agent may be gaming the reward: audit it, or add a guard.",
                stacklevel=2,
            )
