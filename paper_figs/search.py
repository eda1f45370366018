"""Diversity search in the maze and on the arm, PPGA, and PPO from a policy that was found."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from envs.classic_tasks.search_tasks import AREAS, RADIUS
from experiments import api
from experiments.plots import style
from experiments.plots.tables import markdown
from experiments.runs.directories import RunDirectory
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.settings import Seed

_OPEN_ARM = {"name": "Arm", "walls": False, "effort": 0.01}
_QUALITY = {"evaluations": 10**6, "population": 20}
_CHEETAH = {"env": "paper_figs.gaits:Cheetah", "descriptor": [0, 1], "cells": 100, "steps": 15e5}
_CAR = "MountainCarContinuous-v0"
# For each task, its settings, and those of each arm.
TASKS: dict[str, tuple[dict[str, Any], dict[str, dict[str, Any]]]] = {
    "Maze": (
        {"env": "DeceptiveMaze"},
        {method: {} for method in ("random", "ns", "taxons", "serene", "stax")},
    ),
    "Arm": ({"env": "Arm", "evaluations": 5e5}, {"ns": {}, "serene": {}}),
    "Open arm": (
        {"env": _OPEN_ARM, "cells": 400, "steps": 2e6} | _QUALITY,
        {"map_elites": {"spread": 0.3, "mutation": 0.02}, "ppga": {}},
    ),
    "HalfCheetah": (_CHEETAH | _QUALITY, {"map_elites": {}, "ppga": {}}),
    "MountainCarContinuous": (
        {"env": _CAR, "descriptor": [0, 1], "evaluations": 100},
        {"serene": {}},
    ),
    "Speed": (
        {"env": "Pendulum", "descriptor": [0, 1]},
        {"ns, compiled": {}, "ns, Gymnasium": {"compiled": False, "evaluations": 1500}},
    ),
}
FLOORS = {"Open arm": -1, "HalfCheetah": -200}  # below any return that a search keeps
CONTINUED = {"Maze": 2e5, "MountainCarContinuous": 1e5}  # the steps of PPO after the search
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    methods: tuple[str, ...] = ()
    seeds: tuple[Seed, ...] = (1, 2, 3, 4, 5)


def _rows(finals: pd.DataFrame, *tasks: str) -> dict[str, pd.DataFrame]:
    return {
        f"{task}: " * (len(tasks) > 1) + f"`{arm}`": finals.query("task == @task and arm == @arm")
        for task in tasks
        for arm in TASKS[task][1]
    }


def tables() -> dict[str, str]:
    finals, interval = read_table("search_final"), measuring.mean_and_interval
    maze = _rows(finals, "Maze")
    covered = [
        [name, interval(runs["coverage"], 2)]
        + [
            measuring.ratio_and_interval(runs["coverage"], other["coverage"]) * (other is not runs)
            for other in (maze["`random`"], maze["`ns`"])
        ]
        + [f"{(runs['best_return'] > 0).sum()} of {len(runs)}"]
        for name, runs in maze.items()
    ]
    header = ["Method", "Coverage", "Of `random`'s", "Of `ns`'s", "Seeds that reach the goal"]
    areas = {f"area_{i + 1}": 3 for i in range(len(AREAS))} | {"coverage": 2}
    quality = {"coverage": 2, "best_return": 2, "score": 2}
    compiled, host = (own["evaluations_per_second"] for own in _rows(finals, "Speed").values())
    speeds = [
        interval(compiled, 0),
        interval(host, 0),
        measuring.ratio_and_interval(compiled, host),
    ]
    trained = {
        f"{task}: {arm}": finals.query("task == @task and arm == @arm")
        for task in CONTINUED
        for arm in ("PPO alone", "serene", "PPO after serene")
    }
    return {
        "search.maze": markdown(header, covered),
        "search.arm": measuring.by_seeds("Method", _rows(finals, "Arm"), areas),
        "search.ppga": measuring.by_seeds("Task and method", _rows(finals, *FLOORS), quality),
        "search.speed": markdown(["Compiled", "Gymnasium", "Ratio"], [speeds], labels=0),
        "search.continued": measuring.by_seeds("Task and agent", trained, {"task_return": 2}),
    }


def draw() -> Figure:
    curves = read_table("search_curves")
    shown = {"Maze": "coverage", "Arm": "best_return"} | dict.fromkeys(FLOORS, "score")
    figure, panels = style.panels(2, 2, "Mean over n seeds, with its 95% bootstrap interval")
    figure.set_figheight(6)
    for axes, (task, measure) in zip(panels, shown.items(), strict=True):
        labels = {arm: arm for arm in TASKS[task][1]}
        style.curves(axes, measuring.split(curves[curves["task"] == task], "arm", labels), measure)
        axes.set(title=task, ylabel=measure.replace("_", " ").capitalize())
        axes.set(xlabel="Environment steps" if task in FLOORS else "Evaluations")
        axes.legend(fontsize="small", labelspacing=0.1)
    return figure


def _continue(folder: Path, task: str, found: Path, seed: int) -> None:
    """PPO alone gets the steps of the search too."""
    common, steps = [f"env={TASKS[task][0]['env']}", f"seed={seed}"], CONTINUED[task]
    spent = json.loads((found / "summary.json").read_text())["steps"]
    arms = {
        "PPO alone": [f"steps={steps + spent:.0f}"],
        "PPO after serene": [f"steps={steps}", f"start={found}"],
    }
    for arm, own in arms.items():
        measuring.train(folder / task / arm / f"seed-{seed}", [*common, *own, "eval_episodes=20"])


def _measures(run: measuring.FinishedRun) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return a search's final row, and the rows of its curves."""
    task, metrics = run.names["task"], run.metrics
    metrics["score"] = metrics["coverage"] * (metrics["mean_return"] - FLOORS.get(task, np.nan))
    final = metrics[["coverage", "best_return", "score"]].iloc[-1].to_dict()
    if task == "Arm":
        kept = pd.read_csv(run.path / "policies.csv", encoding="utf-8-sig")
        for i, area in enumerate(AREAS):
            near = np.linalg.norm(kept.filter(like="descriptor") - area, axis=1) < RADIUS
            final[f"area_{i + 1}"] = np.max(kept["return"][near].to_numpy(), initial=0)
    spent = metrics["step" if task in FLOORS else "evaluations"]
    marks = np.linspace(0, TASKS[task][0].get("steps") or spent.iloc[-1], 26)[1:]
    points = metrics[["coverage", "best_return", "score"]].iloc[spent.searchsorted(marks)]
    rows = zip(marks, points.to_dict("records"), strict=True)
    return final, [run.names | {"step": mark} | point for mark, point in rows]


def retrain(folder: Path, part: Part) -> None:
    chosen = measuring.chosen_arms({t: TASKS[t][1] for t in TASKS}, part.tasks, part.methods)
    for seed in part.seeds:
        for task, arm in chosen:
            own = TASKS[task][0] | TASKS[task][1][arm] | {"method": arm.partition(",")[0]}
            out = folder / task / arm / f"seed-{seed}"
            if not RunDirectory(out).read_summary():
                api.search(**own, seed=seed, eval_episodes=20, out=out)
            if arm == "serene" and task in CONTINUED:
                _continue(folder, task, out, seed)
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        final, curve = _measures(run) if "method" in run.summary else ({}, [])
        finals.append(run.row("steps", "task_return", "evaluations_per_second") | final)
        curves += curve
    write_table("search_curves", curves, KEY)
    write_table("search_final", finals, KEY)
