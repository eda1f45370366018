"""What each term of a reward does to the task's return."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from experiments.plots.tables import code
from experiments.runs import ties
from experiments.trainer.summaries import interval

SMALL = 0.25  # of the difference between the best and the worst arm

Verdict = Literal["helps", "harms", "does nothing", "unclear"]


class Effect(NamedTuple):
    """The return with all terms, less that without one, and its 95% Student interval.

    The two arms share their seeds, so the interval is that of each seed's difference. A term does
    nothing if the interval holds zero and only ``SMALL`` effects.
    """

    effect: float
    low: float
    high: float
    verdict: Verdict

    @classmethod
    def of(cls, whole: np.ndarray, without: np.ndarray, span: float) -> "Effect":
        gains = np.where(ties.equal(whole, without), 0, whole - without)
        low, high = interval(gains.tolist()) or (-np.inf, np.inf)
        verdict: Verdict = "does nothing" if max(-low, high) <= SMALL * span else "unclear"
        verdict = "helps" if low > 0 else "harms" if high < 0 else verdict
        return cls(float(gains.mean()), low, high, verdict)


def advice(effects: Mapping[str, Effect]) -> list[str]:
    """Say which terms are at fault, and what to do next."""

    def having(verdict: Verdict) -> str:
        return ", ".join(code(name) for name, own in effects.items() if own.verdict == verdict)

    lines = []
    if harmful := having("harms"):
        lines.append(
            f"The task's return is higher without {harmful}. A harmful term can hide what the "
            "others do, so leave it out with shaping.without=[NAME], and ablate again."
        )
    if idle := having("does nothing"):
        doubt = "" if harmful else " Two terms may stand in for each other."
        lines.append(f"Leaving out {idle} changes little.{doubt}")
    if unclear := having("unclear"):
        lines.append(f"The seeds differ too much to judge {unclear}. Raise seeds.")
    return lines


def draw(axes: Any, effects: Mapping[str, Effect]) -> None:
    colours = {"helps": "#0072B2", "harms": "#D55E00"}
    for place, own in enumerate(effects.values()):
        colour = colours.get(own.verdict, "#555555")
        axes.plot([own.low, own.high], [place] * 2, color=colour)
        axes.plot(own.effect, place, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(effects)), [f"{n[:30]}: {e.verdict}" for n, e in effects.items()])
    axes.set(ylim=(len(effects) - 0.5, -0.5), title="Each term's effect, with its 95% interval")
    axes.set_xlabel("Task return with all terms, less that without this one")
