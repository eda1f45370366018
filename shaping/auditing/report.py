"""The result of an audit: as data, as text, and as files."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from shaping.auditing.findings import Finding, as_json, paragraph
from shaping.utils.files import write_text

FORMAT = 2  # in format 1, "verdict" held the conclusion


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class AuditReport:
    """The result of ``audit``. All returns in it are discounted.

    Attributes:
        exact: Whether the task was solved. If not, a lack of findings proves nothing.
        notes: What the audit did, and what it could not do.
        measures: The reward streams' ``signals`` and, where available, the ``distances`` between
            the two rewards and the returns of the trained ``policies``.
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
    def verdict(self) -> Literal["proved", "gameable", "undecided"]:
        if not self.ok:
            return "gameable"
        changed = any("changed_states" in finding.evidence for finding in self.findings)
        return "proved" if self.exact and not changed else "undecided"

    @property
    def conclusion(self) -> str:
        """The verdict, in a sentence."""
        if self.verdict == "gameable":
            return "Gameable: the shaped reward can teach an agent to do worse at the task."
        if self.verdict == "proved":
            return "Proved, up to rounding: the shaping makes no worse action optimal."
        if self.exact:
            return "Undecided: the shaping changes which actions are optimal, perhaps harmlessly."
        return "Undecided: sampling found no exploit. That does not show that the reward is sound."

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write ``audit.json`` and the self-contained page ``audit.html``."""
        from shaping.auditing import page  # matplotlib is slow to import

        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        data: dict[str, Any] = {"format": FORMAT, "ok": self.ok, "verdict": self.verdict}
        data |= {"conclusion": self.conclusion}
        data |= {name: value for name, value in vars(self).items() if not name.startswith("_")}
        findings = [finding.as_data() for finding in self.findings]
        write_text(folder / "audit.json", as_json(data | {"findings": findings}) + "\n")
        html = page.render(data | {"title": self.title}, self._returns, self._env)
        write_text(folder / "audit.html", html)

    def __str__(self) -> str:
        facts = list(self.notes)
        for name, row in self.measures.get("policies", {}).items():
            facts.append(
                f"The policy {name!r} has task return {row['task_return']:.4g} and shaped return "
                f"{row['shaped_return']:.4g}."
            )
        if apart := self.measures.get("distances"):
            angle = "undefined" if apart["angle"] is None else f"{apart['angle']:.1f} degrees"
            starc = apart["starc"]
            facts.append(f"Distance from the task reward: STARC {starc:.3f}, angle {angle}.")
        return "\n\n".join(
            [paragraph(self.title, facts), *map(str, self.findings), self.conclusion]
        )

    __repr__ = __str__
