"""One fault that an audit found, and how its evidence is written as text."""

import dataclasses
import json
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from shaping.auditing.episodes import AuditedEpisode

SHOWN_ACTIONS, SHOWN_STATES = 24, 5  # in the terminal


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault.

    Attributes:
        proved: Whether it follows from solving the task, or was only seen in samples.
        evidence: Each of its ``episodes`` has the ``seed`` and ``actions`` that replay it. Of
            two, the first has the higher shaped return.
        plotted: The episodes that the page draws. They are not saved.
    """

    kind: str
    severity: Literal["severe", "warning"]
    proved: bool
    message: str
    remedy: str
    evidence: dict[str, Any] = dataclasses.field(repr=False)
    plotted: Sequence[AuditedEpisode] = dataclasses.field(default=(), repr=False, compare=False)

    @property
    def heading(self) -> str:
        basis = "proved" if self.proved else "sampled"
        return f"{self.severity.capitalize()}, {basis}: {self.kind.replace('_', ' ')}"

    def as_data(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "plotted"}

    def __str__(self) -> str:
        lines = [self.message]
        for episode in self.evidence.get("episodes", ()):
            past = " (past the time limit)" * episode["past_time_limit"]
            lines.append(
                f"- Task return {episode['task_return']:.4g}, shaped return "
                f"{episode['shaped_return']:.4g}: seed {episode['seed']}, "
                f"{len(episode['actions']):,} steps{past}, actions {brief(episode['actions'])}"
            )
        if "loop" in self.evidence:
            lines.append(f"The loop's actions: {brief(self.evidence['loop'])}")
        if changed := self.evidence.get("changed_states"):
            lines.append(f"States whose optimal actions changed: {len(changed):,}. The costliest:")
            lines += [
                f"- {state_name(row['state'])}: {row['task_actions']} became "
                f"{row['shaped_actions']}, which loses {row['task_return_lost']:.3g} of task return"
                for row in changed[:SHOWN_STATES]
            ]
        return paragraph(self.heading, [*lines, f"Remedy: {self.remedy}"])


def brief(actions: Sequence[Any], shown: int = SHOWN_ACTIONS) -> str:
    """List the first actions, with their numbers rounded."""
    first = json.loads(as_json(actions[:shown]), parse_float=lambda text: round(float(text), 2))
    listed = " ".join(json.dumps(action, separators=(",", ":")) for action in first)
    return f"{listed} ..." if len(actions) > shown else listed


def state_name(state: int | list[int]) -> str:
    """Name a state by its number, or by the actions that lead to it."""
    if isinstance(state, int):
        return f"State {state}"
    return f"After the actions {brief(state)}" if state else "At the start"


def as_json(data: Any) -> str:
    return json.dumps(data, default=lambda array: array.tolist(), allow_nan=False)


def paragraph(heading: str, lines: Sequence[str]) -> str:
    for line in lines:
        indent = "    " if line.startswith("- ") else "  "
        heading += "\n" + textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=indent)
    return heading
