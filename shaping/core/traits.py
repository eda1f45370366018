"""The facts about a shaper that wrappers, trainers and the audit ask for."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from shaping.utils.settings import Fraction

EXPLORING = "exploring"  # a diagnostic that falls from 1 to 0 as the task's reward is found


@dataclasses.dataclass(frozen=True)
class Head:
    """A value head of the critic that learns the return of one reward stream alone.

    Attributes:
        gamma: The head's discount, by default the task's.
        episodic: Whether returns stop at an episode's end, as by default, or run on into the next.
    """

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    gamma: Fraction | None = None
    episodic: bool | None = None


@dataclasses.dataclass(frozen=True)
class Metric:
    """What to do with one of a shaper's metrics, besides logging it.

    Attributes:
        warning: Shown once, when the metric is first not zero. ``{}`` stands for its name.
        note: Says what the method has chosen, once the metric is not zero. It is printed once, and
            is in the summary. ``str.format`` puts the metric's value into it.
        plotted: Whether a run's ``curves.png`` has a panel for it.
        progress_label: If set, a run's progress bar shows the metric after this text.
    """

    warning: str = ""
    plotted: bool = False
    progress_label: str = ""
    note: str = ""


@dataclasses.dataclass(frozen=True)
class Traits:
    """What ``Shaper.traits`` returns. Override that, and ``replace`` the facts that differ.

    Attributes:
        name: The name of the reward stream.
        stored_as: Identifies the method in saved files, which load only into the same method.
        needs: What it needs from the trainer: ``"rollouts"``, ``"critic"`` or ``"gradients"``.
        head: The value head that it asks for. A trainer without value heads ignores it.
        learns: Whether ``update`` or a service needs rollouts to be collected.
        has_service: Whether ``start_service`` starts anything.
        discounts: The discounts that it assumes the trainer to use. They are checked at set-up.
        policy_invariant: Whether it guarantees that the optimal policy stays the task's.
        replaces_task_reward: Whether it cancels the task reward, so that only its own is left.
        scales_itself: Whether it fits its size to the task reward, and so needs no warning of it.
        metrics: Which of its metrics raise a warning or are shown, by their names.
        summands: The traits of each reward stream of a sum. Other shapers have None.
    """

    name: str
    stored_as: str
    needs: frozenset[str] = frozenset()
    head: Head | None = None
    learns: bool = False
    has_service: bool = False
    discounts: tuple[float, ...] = ()
    policy_invariant: bool = False
    replaces_task_reward: bool = False
    scales_itself: bool = False
    metrics: Mapping[str, Metric] = dataclasses.field(default_factory=dict)
    summands: Mapping[str, "Traits"] | None = None

    @property
    def streams(self) -> Mapping[str, "Traits"]:
        """The traits of each reward stream, by its name."""
        return {self.name: self} if self.summands is None else self.summands

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values for some facts."""
        return dataclasses.replace(self, **changes)

    def assuming(self, gamma: float | None, **changes: Any) -> Self:
        """Call ``replace``, and add ``gamma`` to the discounts unless it is None."""
        return self.replace(discounts=self.discounts + (gamma,) * (gamma is not None), **changes)

    def reporting(self, **metrics: Metric) -> Self:
        """Return a copy that describes these metrics too."""
        return self.replace(metrics={**self.metrics, **metrics})
