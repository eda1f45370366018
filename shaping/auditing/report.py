"""What an audit found: as data, as text, and as files."""

import dataclasses
import json
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import gymnasium as gym
import numpy as np

from shaping.auditing.audited_env import AuditedEpisode
from shaping.utils.files import write_text

FORMAT = 1
SHOWN_ACTIONS, SHOWN_STATES = 24, 5  # in the terminal

Severity: TypeAlias = Literal["severe", "warning"]


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault.

    Attributes:
        proved: Whether it follows from the whole task, or was only seen in samples.
        evidence: Its ``episodes`` each have a ``seed`` and ``actions``, which play them again. Of
            two, the first earns the more.
    """

    kind: str
    severity: Severity
    proved: bool
    message: str
    remedy: str
    evidence: dict[str, Any] = dataclasses.field(repr=False)
    _drawn: Sequence[AuditedEpisode] = dataclasses.field(default=(), repr=False, compare=False)

    @property
    def heading(self) -> str:
        basis = "proved" if self.proved else "sampled"
        return f"{self.severity.capitalize()}, {basis}: {self.kind.replace('_', ' ')}"

    def __str__(self) -> str:
        lines = [self.message]
        for episode in self.evidence.get("episodes", ()):
            past = ", past the time limit" * episode["past_time_limit"]
            lines.append(
                f"- Task return {episode['task_return']:.4g}, shaped "
                f"{episode['shaped_return']:.4g}: seed {episode['seed']}, "
                f"{len(episode['actions']):,} steps{past}, {brief(episode['actions'])}"
            )
        if "loop" in self.evidence:
            lines.append(f"The loop: {brief(self.evidence['loop'])}")
        if changed := self.evidence.get("changed_states"):
            lines.append(f"States whose optimal actions changed: {len(changed):,}. The costliest:")
            lines += [
                f"- {place(row['state'])}: {row['task_actions']} became {row['shaped_actions']}, "
                f"losing {row['task_return_lost']:.3g}"
                for row in changed[:SHOWN_STATES]
            ]
        return "\n".join([self.heading, *map(_indented, [*lines, f"Remedy: {self.remedy}"])])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of ``audit``. All returns in it are discounted.

    Attributes:
        exact: Whether the task was solved. If not, a lack of findings proves nothing.
        notes: What was done, and what could not be.
        measures: The streams' ``signals`` and, where there are any, the rewards' ``distances`` and
            the trained ``policies``' returns.
    """

    task: str
    reward: str
    gamma: float
    exact: bool
    findings: list[Finding]
    notes: list[str]
    measures: dict[str, Any]
    _returns: np.ndarray
    _env: gym.Env[Any, Any] | None

    @property
    def ok(self) -> bool:
        """Whether no finding is severe."""
        return all(finding.severity != "severe" for finding in self.findings)

    @property
    def title(self) -> str:
        return f"Audit of {self.reward} on {self.task}, at gamma {self.gamma:g}"

    @property
    def verdict(self) -> str:
        if not self.ok:
            return "The reward can lead away from the task."
        if not self.exact:
            return "Sampling found nothing severe. That does not show that the reward is sound."
        if any("task_return_lost" in finding.evidence for finding in self.findings):
            return "As it stands the reward changes the optimal policy, but its payments change."
        return "Proved, to within rounding: it has an optimal policy that is optimal for the task."

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write ``audit.json`` and the self-contained page ``audit.html``."""
        from shaping.auditing import page

        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        data = {"format": FORMAT, "ok": self.ok, "verdict": self.verdict} | _public(self)
        data["findings"] = [*map(_public, self.findings)]
        write_text(folder / "audit.json", _as_json(data) + "\n")
        write_text(folder / "audit.html", page.render(self))

    def __str__(self) -> str:
        facts = list(self.notes)
        for name, row in self.measures.get("policies", {}).items():
            returns = "task return {task_return:.4g}, shaped {shaped_return:.4g}".format(**row)
            facts.append(f"The policy {name!r}: {returns}.")
        if apart := self.measures.get("distances"):
            angle = "undefined" if apart["angle"] is None else f"{apart['angle']:.1f} degrees"
            facts.append(f"From the task's reward: STARC {apart['starc']:.3f}, angle {angle}.")
        head = "\n".join([self.title, *map(_indented, facts)])
        return "\n\n".join([head, *map(str, self.findings), self.verdict])

    __repr__ = __str__


def brief(actions: Sequence[Any], shown: int = SHOWN_ACTIONS) -> str:
    def rounded(text: str) -> float:
        return round(float(text), 2)

    first = json.loads(_as_json(actions[:shown]), parse_float=rounded)
    return " ".join(json.dumps(a, separators=(",", ":")) for a in first) + " ..." * (
        len(actions) > shown
    )


def place(state: int | list[int]) -> str:
    if isinstance(state, int):
        return f"State {state}"
    return f"After {brief(state)}" if state else "At the start"


def _public(part: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(part).items() if not name.startswith("_")}


def _as_json(data: Any) -> str:
    return json.dumps(data, default=lambda array: array.tolist(), allow_nan=False)


def _indented(text: str) -> str:
    hang = "    " if text.startswith("- ") else "  "
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent=hang)
