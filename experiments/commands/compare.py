"""What ``experiments.compare`` does."""

import dataclasses
import textwrap
from pathlib import Path
from typing import Annotated, Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from experiments.analysis import comparison, groups
from experiments.plots import style, tables
from experiments.runs import directories
from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text
from shaping.utils.settings import build

FORMAT = 1
MOST_TASKS, MOST_LINES = 24, 12  # in the plot


@dataclasses.dataclass(frozen=True)
class Settings:
    runs: Annotated[list[Path], Field(min_length=1)]
    out: Path | None = None


def compare(arguments: dict[str, Any]) -> Path:
    """Write the comparison, and return its folder. An earlier one there is replaced."""
    settings = build(Settings, arguments)
    out = (settings.out or directories.fresh_path("runs", "compare")).expanduser()
    if "tasks" not in (directories.RunDirectory(out).read_summary() or {}):
        directories.require_unused(out)
    tasks = groups.by_task(groups.finished(settings.runs))
    found = {task: comparison.rows(own) for task, own in tasks.items()}
    text = "".join(
        f"{tables.code(task)}\n\n{comparison.as_markdown(rows)}\n\n" for task, rows in found.items()
    )
    text += "Brackets hold 95% intervals over seeds. In the last two columns they need five.\n"
    out.mkdir(parents=True, exist_ok=True)
    write_text(out / "report.md", text)
    table = pd.DataFrame([{"task": task} | row for task, rows in found.items() for row in rows])
    tables.write_csv(out / "table.csv", table)
    with matplotlib.rc_context(style.RC):
        style.save(_figure(tasks), out / "curves")
    for task, rows in found.items():
        for row in rows:
            row["runs"] = [str(run.path) for run in tasks[task][row["group"]]]
    directories.write_json(out / "summary.json", {"format": FORMAT, "tasks": found})
    print(f"{text}Results are in {out}")
    return out


def _figure(tasks: dict[str, groups.Groups]) -> Figure:
    """Draw each task's baseline, and its best groups."""
    shown = list(tasks.items())[:MOST_TASKS]
    figure = Figure(figsize=(10, 0.4 + 3.2 * len(shown)), layout="constrained")
    figure.suptitle(style.BANDS)
    for i, (task, own) in enumerate(shown, start=1):
        baseline, *others = own
        best = sorted(others, key=lambda label: -comparison.returns(own[label]).mean())
        kept = [label for label in own if label in (baseline, *best[: MOST_LINES - 1])]
        axes = figure.add_subplot(len(shown), 1, i, title=textwrap.fill(task[:200], 80))
        comparison.draw(axes, {label: own[label] for label in kept})
        style.legend_beside(axes)
    return figure


def command(arguments: dict[str, Any]) -> int:
    if not arguments["runs"]:
        raise ShapingError("Name the runs, as in: experiments.compare runs/a runs/b")
    compare(arguments)
    return 0
