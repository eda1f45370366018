"""CARD's evaluator: its preference check, and its three reports. No model is asked here."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shaping.methods.generated_code.program import Program
from shaping.methods.generated_code.trial import try_out

PASS_ACCURACY = 0.8
STRIDE = 100  # steps between those that a report shows
MAX_SHOWN = 6  # steps of one episode
STATE_CHARACTERS = 1000


class TranscriptStep(NamedTuple):
    """The variables after an action, the action, and the task reward as the agent got it."""

    state: Any
    action: Any
    task_reward: float


class Transcript(NamedTuple):
    steps: list[TranscriptStep]
    success: bool | None  # None where the task does not say


class Scored(NamedTuple):
    """An episode, with each step's reward and its named parts, including the task reward."""

    episode: Transcript
    rewards: list[float]
    parts: list[dict[str, float]]

    @property
    def total(self) -> float:
        return sum(self.rewards)

    @property
    def per_step(self) -> float:
        return self.total / len(self.rewards)


def rescore(code: Program, weight: float, episodes: Sequence[Transcript]) -> list[Scored]:
    """Score stored episodes as training with ``code`` would have."""
    results = iter(try_out(code, [step[:2] for episode in episodes for step in episode.steps]))
    scored = []
    for episode in episodes:
        own = Scored(episode, [], [])
        for step, (total, parts) in zip(episode.steps, results, strict=False):
            own.rewards.append(weight * total + step.task_reward)
            weighed = {name: weight * part for name, part in parts.items()}
            own.parts.append(weighed | {"task's own reward": step.task_reward})
        scored.append(own)
    return scored


def preference_accuracy(episodes: Sequence[Scored]) -> float | None:
    """The share of successes whose reward per step beats every failure's, if there are both."""
    successes, failures = _by_outcome(episodes)
    if not (successes and failures):
        return None
    best_failure = max(episode.per_step for episode in failures)
    return statistics.fmean(episode.per_step > best_failure for episode in successes)


def passes(accuracy: float | None) -> bool:
    return accuracy is None or accuracy >= PASS_ACCURACY


def process_report(checkpoints: Mapping[int, Sequence[Scored]]) -> str:
    """Describe training by the evaluation episodes of several checkpoints, keyed by step."""
    lines = ["How training went. Each figure is a mean over episodes, with its deviation."]
    for step, episodes in checkpoints.items():
        names = dict.fromkeys(name for e in episodes for parts in e.parts for name in parts)
        measures: dict[str, list[float]] = {
            "return": [e.total for e in episodes],
            "length": [len(e.rewards) for e in episodes],
        }
        if any(e.episode.success is not None for e in episodes):
            measures["success"] = [bool(e.episode.success) for e in episodes]
        for name in list(names)[:40]:
            sums = [sum(parts.get(name, 0.0) for parts in e.parts) for e in episodes]
            measures[f"sum of {name!r}"] = sums
        figures = (f"{k} {np.mean(v):.4g} ({np.std(v):.2g})" for k, v in measures.items())
        lines.append(f"After {step} steps: {', '.join(figures)}.")
    return "\n".join(lines)


def trajectory_report(episodes: Sequence[Scored]) -> str:
    ranked = sorted(episodes, key=lambda episode: episode.total)
    best = _describe("The trained agent's episode of the highest return", ranked[-1])
    return f"{best}\n\n{_describe('Its episode of the lowest return', ranked[0])}"


def preference_report(episodes: Sequence[Scored]) -> str:
    successes, failures = _by_outcome(episodes)
    parts = (
        "This reward was not trained with, as it prefers failure on episodes of earlier agents. "
        f"Only {preference_accuracy(episodes):.0%} of the successes earn more a step than every "
        f"failure, and {PASS_ACCURACY:.0%} must.",
        _describe("The success that earns least a step", min(successes, key=lambda e: e.per_step)),
        _describe("The failure that earns most a step", max(failures, key=lambda e: e.per_step)),
    )
    return "\n\n".join(parts)


def shown(value: Any) -> str:
    """Write variables on one line, for a prompt."""
    with np.printoptions(precision=3, threshold=50, legacy="1.25"):
        text = " ".join(repr(value).split())
    return text if len(text) <= STATE_CHARACTERS else f"{text[:STATE_CHARACTERS]}..."


def _by_outcome(episodes: Sequence[Scored]) -> tuple[list[Scored], list[Scored]]:
    successes = [scored for scored in episodes if scored.episode.success]
    return successes, [scored for scored in episodes if not scored.episode.success]


def _describe(title: str, scored: Scored) -> str:
    length = len(scored.rewards)
    outcome = {True: "a success", False: "a failure", None: "an episode"}[scored.episode.success]
    lines = [
        f"{title}: {outcome} of {length} steps, with a return of {scored.total:.4g}, or "
        f"{scored.per_step:.4g} a step."
    ]
    stride = STRIDE * -(-length // (STRIDE * (MAX_SHOWN - 1)))
    for t in sorted({*range(0, length, stride), length - 1}):
        state, action, _ = scored.episode.steps[t]
        parts = ", ".join(f"{name!r} {part:.4g}" for name, part in scored.parts[t].items())
        lines.append(
            f"Step {t + 1}: action {shown(action)}, reward {scored.rewards[t]:.4g} ({parts}), "
            f"state {shown(state)}"
        )
    return "\n".join(lines)
