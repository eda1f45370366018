"""The bonus auto against unshaped PPO, on the compiled presets."""

import dataclasses
import itertools
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

TASKS = {
    "MultiRoom-N7-S4": ["env=MultiRoom", "steps=499712"],  # whole rollouts, within each budget
    "KeyCorridorS3R3": ["env=KeyCorridor", "steps=999424"],
    "DoorKey-16x16": ["env=MiniGrid-DoorKey-16x16-v0", "steps=1499136"],
    "MountainCar": ["env=MountainCar"],
    "SparsePendulum": ["env=SparsePendulum"],
}
METHODS = ("none", "auto")
# DoorKey's seeds 1 to 5 served to choose its preset, and each episode that fails takes 2,560 steps.
EXCEPTIONS = {
    ("DoorKey-16x16", "auto"): ["seed=6"],
    ("DoorKey-16x16", "none"): ["seed=6", "eval_episodes=20"],
}


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    methods: tuple[str, ...] = METHODS


def tables() -> dict[str, str]:
    finals, rows = read_table("exploration_final"), []
    for task, method in itertools.product(TASKS, METHODS):
        runs = finals[(finals["task"] == task) & (finals["method"] == method)]
        success, overlap = runs["success_rate"], runs["level_overlap"].mean()
        cells = [
            f"{runs['steps'].max() / 1e6:.1f}M",
            str(len(runs)),
            f"{success.median():.2f} ({success.min():.2f} to {success.max():.2f})",
            measuring.mean_and_interval(runs["task_return"], 1 if pd.isna(overlap) else 2),
            "" if pd.isna(overlap) else f"{overlap:.1%}",
        ]
        rows.append([task, f"`{method}`", *cells])
    header = ["Task", "Shaping", "Steps", "Seeds", "Success: median (range)", "Task return"]
    return {"exploration": markdown([*header, "Overlap"], rows, labels=2)}


def draw() -> Figure:
    curves = read_table("exploration_curves")
    figure, panels = style.panels(2, 3, sharey=True)
    for axes, task in zip(panels, TASKS, strict=False):
        arms = measuring.split(curves[curves["task"] == task], "method", {m: m for m in METHODS})
        style.curves(axes, arms, "success")
        axes.set(title=task, ylim=(-0.03, 1.03))
    for first in panels[::3]:
        first.set_ylabel("Success rate")
    panels[-1].set_axis_off()
    panels[-1].legend(*axes.get_legend_handles_labels(), loc="center")
    return figure


def retrain(folder: Path, part: Part) -> None:
    arms = dict.fromkeys(TASKS, METHODS)
    for task, method in measuring.chosen_arms(arms, part.tasks, part.methods):
        run = [*TASKS[task], f"shaping={method}", "seeds=5"]
        run += EXCEPTIONS.get((task, method), ["seed=1"])
        measuring.train(folder / task / method, run)
    runs, key = list(measuring.finished(folder, "task", "method")), ["task", "method", "seed"]
    kept = ("steps", "eval_episodes", "success_rate", "task_return", "level_overlap")
    write_table("exploration_curves", [row for run in runs for row in run.curve("success")], key)
    write_table("exploration_final", [run.row(*kept) for run in runs], key)
