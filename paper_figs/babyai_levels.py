"""EAGER and goal_similarity on four larger BabyAI levels, at their defaults."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

STEPS = {"PickupLoc": 1e6, "PutNextLocalS6N4": 1.5e6, "PutNextLocal": 2e6, "PutNextS5N2": 1e6}
ARMS = {
    "none": ("No shaping", "shaping=none"),
    "eager": ("EAGER", "shaping=eager"),
    "eager, as published": ("EAGER as published", "shaping=eager shaping.as_published=true"),
    "goal_similarity": ("goal_similarity", "shaping=goal_similarity"),
}
LABELS = {arm: label for arm, (label, _) in ARMS.items()}
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(STEPS)
    methods: tuple[str, ...] = ()


def tables() -> dict[str, str]:
    finals = read_table("babyai_levels_final")

    def row(task: str) -> list[str]:
        arms = measuring.split(finals[finals["task"] == task], "arm", LABELS).values()
        cells = (measuring.mean_and_interval(runs["task_return"], 2) for runs in arms)
        return [task, f"{STEPS[task] / 1e6:.1f}M", *cells]

    return {"babyai_levels": markdown(["Level", "Steps", *LABELS.values()], [*map(row, STEPS)])}


def draw() -> Figure:
    curves = read_table("babyai_levels_curves")
    figure, panels = style.panels(2, 2, sharey=True)
    for axes, task in zip(panels, STEPS, strict=True):
        arms = measuring.split(curves[curves["task"] == task], "arm", LABELS)
        style.curves(axes, arms, "task_return")
        axes.set(title=task, ylabel="Task return")
    return style.legend(figure, panels[0], columns=2)


def retrain(folder: Path, part: Part) -> None:
    for task, arm in measuring.chosen_arms(dict.fromkeys(STEPS, ARMS), part.tasks, part.methods):
        arguments = f"env=BabyAI-{task}-v0 steps={STEPS[task]} {ARMS[arm][1]} seed=1 seeds=3"
        measuring.train(folder / task / arm, arguments.split())
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("task_return")
        finals.append(run.row("steps", "task_return", "success_rate"))
    write_table("babyai_levels_curves", curves, KEY)
    write_table("babyai_levels_final", finals, KEY)
