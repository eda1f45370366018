"""Warnings that a bonus, as it is being paid, leads away from the task."""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from shaping.core.contract import DEFAULT_GAMMA, Shaper, Streams
from shaping.utils.pytree import Array

PERIOD = 20_000  # steps between verdicts


class Tally(NamedTuple):
    """Sums over some steps.

    Attributes:
        going_on: Of the task's reward, over the steps that did not terminate.
        paid, sizes: Of each stream, the task's included, and of its absolute value.
    """

    steps: Array
    endings: Array
    terminations: Array
    going_on: Array
    paid: Streams
    sizes: Streams


class Peaks(NamedTuple):
    """The largest task reward of either sign, and the best one at a termination."""

    largest: Array = 0.0
    finish: Array = -np.inf


def measure(streams: Streams, terminated: Array, done: Array, valid: Array) -> tuple[Tally, Peaks]:
    """Sum up a rollout, on the host or in compiled code. ``streams["task"]`` is as weighted."""
    task = streams["task"]
    xp = task.__array_namespace__()
    paid = {name: reward.sum() for name, reward in streams.items()}
    sizes = {name: abs(reward).sum() for name, reward in streams.items()}
    counts = valid.sum(), done.sum(), terminated.sum()
    peaks = Peaks(abs(task).max(), xp.where(terminated, task, -np.inf).max())
    return Tally(*counts, xp.where(terminated, 0, task).sum(), paid, sizes), peaks


class BonusScaleMonitor:
    """Sets each bonus against the task's reward, and warns once of each fault.

    It says nothing of streams that keep the optimal policy or that an outer loop weighs, nor
    before the task has paid.

    Args:
        endless: Streams whose returns run on across episodes, and so lose nothing by an ending.
        said: The faults already warned of, which the seeds of one run share.
    """

    def __init__(
        self,
        shaper: Shaper,
        gamma: float | None,
        endless: Collection[str] = (),
        said: set[tuple[str, str]] | None = None,
    ) -> None:
        self._names = [
            name
            for name, stream in shaper.traits().streams.items()
            if not stream.policy_invariant and "gradients" not in stream.needs
        ]
        self._horizon = 1 / max(1 - (DEFAULT_GAMMA if gamma is None else gamma), 1e-4)
        self._endless = endless
        self._tally: Tally | None = None
        self._peaks = Peaks()
        self._said = set() if said is None else said

    def add(self, tally: Tally, peaks: Peaks) -> None:
        self._peaks = Peaks(*map(max, self._peaks, peaks))
        total: Any = jax.tree.map(np.add, self._tally, tally) if self._tally else tally
        self._tally = None if total.steps >= PERIOD else total
        if total.steps >= PERIOD and self._peaks.largest:
            for name in filter(total.paid.__contains__, self._names):
                self._check_size(name, total)
                self._check_stalling(name, total)

    def _check_size(self, name: str, tally: Tally) -> None:
        span = min(self._horizon, tally.steps / max(tally.endings, 1))
        bonus = span * tally.sizes[name] / tally.steps
        task = max(span * tally.sizes["task"] / tally.steps, self._peaks.largest)
        if bonus > 2 * task:
            self._warn(
                name,
                "outweighs the task's reward",
                f"over {span:.0f} steps its size is {bonus:.3g}, and the task's {task:.3g}",
            )

    def _check_stalling(self, name: str, tally: Tally) -> None:
        task = self._horizon * tally.going_on / max(tally.steps - tally.terminations, 1)
        bonus, finish = self._horizon * tally.paid[name] / tally.steps, self._peaks.finish
        if task < finish < task + bonus and name not in self._endless:
            self._warn(
                name,
                "pays more for stalling than for finishing",
                f"going on is worth {task + bonus:.3g} with it, and the best finish {finish:.3g}",
            )

    def _warn(self, name: str, fault: str, figures: str) -> None:
        if (name, fault) not in self._said:
            self._said.add((name, fault))
            warnings.warn(
                f"The bonus {name!r} {fault}: {figures}. Lower its weight, give it a half_life, "
                "or make it invariant.",
                stacklevel=2,
            )
