"""The benchmark's small suites, from the runs of bonuses, language_goals and others."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from experiments.benchmark import report, results
from experiments.benchmark.plan import Plan
from experiments.benchmark.suites import SUITES
from experiments.cli.command_line import parse
from experiments.plots import style
from experiments.runs.run_config import as_data
from paper_figs import bonuses, language_goals, learned_rewards, oni_nethack
from paper_figs.data_files import read_table
from shaping.utils.errors import ShapingError

# The suite `field` has a figure of its own.
PLANS = {name: Plan.of(sizes["small"]) for name, sizes in SUITES.items() if name != "field"}


def _row(arguments: Iterable[str], run: dict[str, Any]) -> dict[str, Any]:
    solved = {"steps_to_solve": run["steps"]} if run.get("solved") is True else {}
    return run | solved | {"arguments": results.identity(as_data(parse(list(arguments))))}


def _published() -> Iterator[dict[str, Any]]:
    """Yield the other figures' runs, each with the arguments that its own module gives it."""
    for run in read_table("bonuses").query("study == 'sparse'").to_dict("records"):
        yield _row(bonuses.STUDIES["sparse"].arguments(run["task"], run["method"]), run)
    for run in read_table("language_goals_final").to_dict("records"):
        common, arms = language_goals.TASKS[run["task"]]
        yield _row([*common, *arms[run["arm"]]], run)
    for run in read_table("oni_nethack_final").to_dict("records"):
        yield _row([*oni_nethack.COMMON, *oni_nethack.ARMS[run["arm"]][1]], run)
    for run in read_table("learned_rewards_final").to_dict("records"):
        yield _row(learned_rewards.arguments(run["task"], run["arm"]), run)


@functools.cache
def known() -> pd.DataFrame:
    """Return the ``results.csv`` of all small suites."""
    runs, rows = {(row["arguments"], row["seed"]): row for row in _published()}, []
    for job in (job for plan in PLANS.values() for job in plan.jobs()):
        if not (run := runs.get((job.row["arguments"], job.seed))):
            raise ShapingError(f"No figure has the run {job.row}. Retrain the one with that task.")
        rows.append(run | job.row)
    return results.table(rows)


@functools.cache
def _report(suite: str) -> report.SuiteReport:
    return PLANS[suite].report(known())


def tables() -> dict[str, str]:
    overall = {f"benchmark.{suite}": _report(suite).overall() for suite in PLANS}
    return overall | {f"benchmark.{suite}.tasks": _report(suite).by_task() for suite in PLANS}


def draw() -> Figure:
    figure, panels = style.panels(len(PLANS), 2, report.TITLE)
    for suite, left, right in zip(PLANS, panels[::2], panels[1::2], strict=True):
        _report(suite).draw(left, right)
        left.set_title(suite, loc="left")
    return figure


def export(folder: Path) -> None:
    results.write(folder / "benchmark.csv", known())
