"""ONI on the sparse tasks of NetHack and MiniHack, with and without a bonus for new cells."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from paper_figs.oni_nethack import ARMS as REWARDS
from paper_figs.oni_nethack import train_afresh
from shaping.utils.settings import Seed

_THREE = "task", "task_novelty", "task_oni"
NETHACK = {
    "NetHackStaircaseLvl3": (*_THREE, "task_oni_novelty"),
    "NetHackStaircaseLvl4": ("task", "task_novelty", "task_oni_novelty"),
    "NetHackOracle": ("task_oni_novelty",),
}
MINIHACK = dict.fromkeys(
    ("MiniHackMultiRoom", "MiniHackCorridorR3", "MiniHackKeyRoomS15", "MiniHackLavaCross"), _THREE
)
TASKS = NETHACK | MINIHACK
MILESTONE = 0.4  # a success rate
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    arms: tuple[str, ...] = ()
    seeds: tuple[Seed, ...] = (1, 2, 3)


def tables() -> dict[str, str]:
    finals = read_table("oni_sparse_final")
    finals["million_steps"] = finals["steps"] / 1e6

    def table(tasks: Mapping[str, tuple[str, ...]], digits: dict[str, int]) -> str:
        rows = {
            f"`{task}`: {REWARDS[arm][0]}": finals.query("task == @task and arm == @arm")
            for task, arms in tasks.items()
            for arm in arms
        }
        return measuring.by_seeds("Task and reward", rows, {"million_steps": 1} | digits)

    shown = {"oni_sparse.minihack": table(MINIHACK, {"success_rate": 2})}
    if len(level3 := finals[finals["task"] == "NetHackStaircaseLvl3"]):
        shown["oni_sparse.nethack"] = table(NETHACK, {"success_rate": 2, "dungeon_level": 2})
        shown["oni_sparse.milestone"] = _milestones(level3)
    return shown


def _milestones(finals: pd.DataFrame) -> str:
    def steps(runs: pd.DataFrame) -> str:
        each = runs["steps_to_milestone"] / 1e6
        return ", ".join("not reached" if pd.isna(x) else f"{x:.2f}M" for x in each)

    rows = [[REWARDS[str(arm)][0], steps(runs)] for arm, runs in finals.groupby("arm")]
    return markdown(["Reward", f"Steps to {MILESTONE:.0%} success, for each seed"], rows)


def draw() -> Figure:
    curves = read_table("oni_sparse_curves")
    tasks = [task for task in TASKS if task != "NetHackOracle" and task in set(curves["task"])]
    figure, panels = style.panels(-(-len(tasks) // 3), min(3, len(tasks)), sharey=True)
    for axes, task in itertools.zip_longest(panels, tasks):
        if task is None:
            axes.remove()
            continue
        for place, arm in enumerate(TASKS["NetHackStaircaseLvl3"]):  # a colour for each reward
            if len(runs := curves.query("task == @task and arm == @arm")):
                style.curves(axes, {REWARDS[arm][0]: runs}, "success", first=place)
        axes.set(title=task, ylim=(-0.02, 1.02))
    for axes in panels[::3]:
        axes.set(ylabel="Success rate")
    return style.legend(figure, figure.axes, columns=2)


def retrain(folder: Path, part: Part) -> None:
    for seed in part.seeds:
        for task, arm in measuring.chosen_arms(TASKS, part.tasks, part.arms):
            if task != "NetHackOracle" or seed == 1:  # it is long, and is run once
                arguments = [f"env={task}", "eval_episodes=200", *REWARDS[arm][1]]
                train_afresh(folder / task / arm, arguments, seed)
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("success", points=20)
        level = run.summary["eval_statistics"]["dungeon_level"]
        more = {
            "dungeon_level": level,
            "steps_to_milestone": measuring.steps_to(MILESTONE, run.metrics),
        }
        finals.append(run.row("steps", "eval_episodes", "success_rate") | more)
    write_table("oni_sparse_curves", curves, KEY)
    write_table("oni_sparse_final", finals, KEY)
