"""Warnings that a bonus is so large that it leads away from the task."""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from shaping.core.contract import DEFAULT_GAMMA, Shaper, Streams
from shaping.utils.pytree import Array

PERIOD = 20_000  # steps between checks


class Tally(NamedTuple):
    """Sums over some steps.

    Attributes:
        non_terminal: Of the task's reward, over the steps that did not terminate.
        totals, sizes: Of each stream, the task's included, and of its absolute value.
    """

    steps: Array
    endings: Array
    terminations: Array
    non_terminal: Array
    totals: Streams
    sizes: Streams


class Peaks(NamedTuple):
    """The largest task reward of either sign, and the best one at a termination."""

    largest: Array = 0.0
    finish: Array = -np.inf


def measure(streams: Streams, terminated: Array, done: Array, valid: Array) -> tuple[Tally, Peaks]:
    """Sum up a rollout, on the host or in compiled code. ``streams["task"]`` is as weighted."""
    task = streams["task"]
    xp = task.__array_namespace__()
    totals = {name: reward.sum() for name, reward in streams.items()}
    sizes = {name: abs(reward).sum() for name, reward in streams.items()}
    counts = valid.sum(), done.sum(), terminated.sum()
    peaks = Peaks(abs(task).max(), xp.where(terminated, task, -np.inf).max())
    return Tally(*counts, xp.where(terminated, 0, task).sum(), totals, sizes), peaks


class BonusScaleMonitor:
    """Compares each bonus with the task reward, and gives each warning once.

    It says nothing of streams that keep the optimal policy, that scale themselves or that an outer
    loop weighs, nor before the first task reward.

    Args:
        non_episodic: Streams whose returns continue across episodes.
        warned: The warnings already given, which the seeds of one run share.
    """

    def __init__(
        self,
        shaper: Shaper,
        gamma: float | None,
        non_episodic: Collection[str] = (),
        warned: set[tuple[str, str]] | None = None,
    ) -> None:
        self._names = [
            name
            for name, stream in shaper.traits().streams.items()
            if not (stream.policy_invariant or stream.scales_itself or "gradients" in stream.needs)
        ]
        self._horizon = 1 / max(1 - (DEFAULT_GAMMA if gamma is None else gamma), 1e-4)
        self._non_episodic = non_episodic
        self._tally: Tally | None = None
        self._peaks = Peaks()
        self._warned = set() if warned is None else warned

    def add(self, tally: Tally, peaks: Peaks) -> None:
        self._peaks = Peaks(*map(max, self._peaks, peaks))
        total: Any = jax.tree.map(np.add, self._tally, tally) if self._tally else tally
        self._tally = None if total.steps >= PERIOD else total
        if total.steps >= PERIOD and self._peaks.largest:
            for name in filter(total.totals.__contains__, self._names):
                self._check_size(name, total)
                self._check_stalling(name, total)

    def _check_size(self, name: str, tally: Tally) -> None:
        span = min(self._horizon, tally.steps / max(tally.endings, 1))
        bonus = span * tally.sizes[name] / tally.steps
        task = max(span * tally.sizes["task"] / tally.steps, self._peaks.largest)
        if bonus > 2 * task:
            self._warn(
                name,
                "outweighs the task reward",
                f"over {span:.0f} steps its size is {bonus:.3g}, and the task's {task:.3g}",
            )

    def _check_stalling(self, name: str, tally: Tally) -> None:
        task = self._horizon * tally.non_terminal / max(tally.steps - tally.terminations, 1)
        bonus, finish = self._horizon * tally.totals[name] / tally.steps, self._peaks.finish
        if task < finish < task + bonus and name not in self._non_episodic:
            self._warn(
                name,
                "may make stalling better than finishing",
                f"if the agent can keep collecting it at the present rate, stalling is worth "
                f"{task + bonus:.3g}, and the best finish {finish:.3g}",
            )

    def _warn(self, name: str, fault: str, figures: str) -> None:
        if (name, fault) not in self._warned:
            self._warned.add((name, fault))
            warnings.warn(
                f"The bonus {name!r} {fault}: {figures}. Lower its weight, or add the guard "
                "anneal or invariant.",
                stacklevel=2,
            )
