"""The reward that csirl learns from many goals, or from one, for a fresh agent on unseen goals."""

from pathlib import Path

from matplotlib.figure import Figure

from envs.classic_tasks.hazards import BORDER
from experiments.plots import style
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

COMMON = ["env=Hazards", "eval_episodes=200"]
UNSEEN = f"env.goals={list(range(1, len(BORDER), 2))}"
ONE_GOAL = {1: 2, 2: 10, 3: 16}  # by seed, so that no one goal decides the result
LABELS = {"none": "Task reward", "one": "+ csirl from one goal", "many": "+ csirl from 12 goals"}
KEY = ["arm", "seed"]


def tables() -> dict[str, str]:
    rows = measuring.split(read_table("common_sense_final"), "arm", LABELS)
    digits = {"hazards": 2, "success_rate": 2, "length": 1}
    return {"common_sense": measuring.by_seeds("Reward", rows, digits)}


def draw() -> Figure:
    figure, (axes,) = style.panels(1, 1)
    style.curves(axes, measuring.split(read_table("common_sense_curves"), "arm", LABELS), "hazards")
    axes.set(title="A fresh agent on unseen goals", ylabel="Hazards in an episode", ylim=(0, 3))
    return style.legend(figure, axes, columns=2)


def retrain(folder: Path) -> None:
    for seed, goal in ONE_GOAL.items():
        fresh = [*COMMON, UNSEEN, f"seed={seed}"]
        measuring.train(folder / "fresh" / "none" / f"seed-{seed}", fresh)
        for arm, goals in {"one": [f"env.goals=[{goal}]"], "many": []}.items():
            dataset, source = (folder / arm / f"{part}-{seed}" for part in ("expert", "seed"))
            measuring.demonstrate(dataset, [COMMON[0], *goals, "episodes=200", f"seed={seed}"])
            own = ["shaping=csirl", f"shaping.demonstrations={dataset}", f"seed={seed}"]
            measuring.train(source, [*COMMON, *goals, *own])
            path = folder / "fresh" / arm / f"seed-{seed}"
            measuring.train(path, [*fresh, f"shaping=run:{source}"])
    curves, finals = [], []
    for run in measuring.finished(folder / "fresh", "arm"):
        curves += run.curve("hazards")
        finals.append(run.row("steps", "success_rate") | run.summary["eval_statistics"])
    write_table("common_sense_curves", curves, KEY)
    write_table("common_sense_final", finals, KEY)
