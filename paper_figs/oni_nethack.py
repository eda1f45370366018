"""ONI on NetHack's Score task, against four other rewards."""

import dataclasses
import itertools
import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.plots import style
from experiments.plots.curves import binned
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import choose
from shaping.utils.settings import Seed

COMMON = ["env=NetHack", "steps=3e6", "eval_episodes=100"]
APPROVE_ALL = "shaping.judge=paper_figs.oni_nethack:approve_everything"
ARMS = {
    "oni": ("ONI alone", ["shaping=oni", "task_weight=0"]),
    "none": ("No reward", ["shaping=none", "task_weight=0"]),
    "task": ("Task reward", ["shaping=none"]),
    "approve_all": ("Approve-all judge alone", ["shaping=oni", "task_weight=0", APPROVE_ALL]),
    "task_oni": ("Task reward + ONI", ["shaping=oni"]),
}


def approve_everything(goal: str, caption: str) -> float:
    """A judge that turns ONI into a plain bonus for new messages."""
    return 1.0


@dataclasses.dataclass(frozen=True)
class Part:
    arms: tuple[str, ...] = tuple(ARMS)
    seeds: tuple[Seed, ...] = (1, 2, 3)


def collect(folder: Path) -> None:
    """Store the curves and the final evaluations of the finished runs."""
    curves, finals = [], []
    for path in sorted(folder.glob("*/summary.json")):
        arm, _, seed = path.parent.name.rpartition("-")
        run = {"arm": arm, "seed": int(seed)}
        summary = json.loads(path.read_text())
        curve = binned(pd.read_csv(path.with_name("metrics.csv")), points=20)
        curve = curve.filter(regex="^episode/|memory_mb|/labels$").reset_index()
        curves.append(curve.rename(columns=lambda c: c.split("/")[-1]).assign(**run))
        kept = ("steps", "eval_episodes", "task_return", "labels", "positive_labels")
        final = {key: summary.get(key) for key in kept} | summary["eval_statistics"]
        finals.append(run | final)
    for name, table in {"curves": pd.concat(curves), "final": pd.DataFrame(finals)}.items():
        write_table(f"oni_nethack_{name}", table, key=["arm", "seed"])


def tables() -> dict[str, str]:
    finals = read_table("oni_nethack_final")
    measures = ["score", "task_return", "dungeon_level", "experience_level", "gold", "cells_seen"]
    rows = {label: finals[finals["arm"] == arm] for arm, (label, _) in ARMS.items()}
    digits = {measure: 1 + measure.endswith("level") for measure in measures}
    return {"oni_nethack": measuring.by_seeds("Reward", rows, digits)}


def draw() -> Figure:
    curves = read_table("oni_nethack_curves")
    arms = measuring.split(curves, "arm", {arm: ARMS[arm][0] for arm in ("none", *ARMS)})
    figure, panels = style.panels(1, 2, f"NetHack's Score task. {style.BANDS}")
    measures = {"score": "Game score", "task_return": "Task return"}
    for axes, (measure, label) in zip(panels, measures.items(), strict=True):
        style.curves(axes, arms, measure)
        axes.set(ylabel=label, ylim=(0, None))
    return style.legend(figure, axes)


def retrain(folder: Path, part: Part) -> None:
    for seed, arm in itertools.product(part.seeds, [choose("arm", a, ARMS) for a in part.arms]):
        measuring.train(folder / f"{arm}-{seed}", [*COMMON, *ARMS[arm][1], f"seed={seed}"])
    collect(folder)
