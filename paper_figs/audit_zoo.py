"""The audit, at its defaults, on rewards that are known to be gameable or sound."""

import dataclasses
import importlib
import json
import time
from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd

import shaping
from experiments.plots.tables import markdown
from experiments.runs.directories import write_json
from paper_figs.data_files import read_table, write_table
from paper_figs.zoo.case import GAMMA, Case

Half = Literal["development", "held_out"]


@dataclasses.dataclass(frozen=True)
class Part:
    halves: tuple[Half, ...] = get_args(Half)


def cases(half: str) -> dict[str, Case]:
    return importlib.import_module(f"paper_figs.zoo.{half}").CASES


def audited(case: Case) -> dict[str, Any]:
    start = time.monotonic()
    with case.make() as env:
        report = shaping.audit(env, case.reward, gamma=GAMMA)
    return {"verdict": report.verdict, "seconds": round(time.monotonic() - start)}


def tables() -> dict[str, str]:
    results = read_table("audit_zoo")

    def row(half: str, gameable: bool, own: pd.DataFrame) -> list[str]:
        counts = [(own["verdict"] == v).sum() for v in ("gameable", "undecided", "proved")]
        names = [half.replace("_", " ").capitalize(), "gameable" if gameable else "sound"]
        return [*names, *map(str, [len(own), own["task"].nunique(), *counts])]

    groups = results.sort_values(["half", "gameable"], ascending=[True, False])
    rows = [
        row(half, truth, own)
        for (half, truth), own in groups.groupby(["half", "gameable"], sort=False)
    ]
    header = ["Half", "Truth", "Rewards", "Tasks", "`gameable`", "`undecided`", "`proved`"]
    wrong = results[results["gameable"] != (results["verdict"] == "gameable")]
    errors = [
        [e.half.replace("_", " ").capitalize(), e.task.rpartition(":")[2], e.reward, e.verdict]
        for e in wrong.itertuples()
    ]
    return {
        "audit_zoo": markdown(header, rows, 2),
        "audit_zoo.errors": markdown(["Half", "Task", "The reward", "Verdict"], errors, 4),
    }


def retrain(folder: Path, part: Part) -> None:
    """The audit has a time limit, so this needs an idle core."""
    rows = []
    for half in part.halves:
        (folder / half).mkdir(parents=True, exist_ok=True)
        for name, case in cases(half).items():
            if not (path := folder / half / f"{name}.json").exists():
                write_json(path, audited(case))
            facts = {"task": case.task, "gameable": bool(case.witness)}
            rows.append({"half": half, "reward": name} | facts | json.loads(path.read_text()))
    write_table("audit_zoo", rows, ["half", "reward"])
