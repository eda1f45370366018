"""A discount that grows from 0.9 to 0.99, against fixed ones."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

TASKS = {
    "Pendulum": "env=Pendulum steps=1e5",
    "CartPole": "env=CartPole steps=1e5",
    "MountainCar with a potential": "env=MountainCar shaping=potential steps=1.5e5",
}
ARMS = {str(gamma): f"agent.gamma={gamma}" for gamma in (0.9, 0.95, 0.99)}
ARMS["Growing"] = "agent.gamma=0.99 agent.initial_gamma=0.9"
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)


def tables() -> dict[str, str]:
    runs = dict(iter(read_table("discounts_final").astype({"arm": str}).groupby(["task", "arm"])))
    rows = [
        [task, label, *(measuring.mean_and_interval(runs[task, arm][measure], 0) for arm in ARMS)]
        for task in TASKS
        for measure, label in {"task_return": "Final", "in_training": "During training"}.items()
    ]
    return {"discounts": markdown(["Task", "Task return", *ARMS], rows, 2)}


def draw() -> Figure:
    curves = read_table("discounts_curves").astype({"arm": str})
    figure, panels = style.panels(1, len(TASKS))
    for axes, task in zip(panels, TASKS, strict=True):
        arms = measuring.split(curves[curves["task"] == task], "arm", {arm: arm for arm in ARMS})
        style.curves(axes, arms, "task_return")
        axes.set(title=task)
    panels[0].set(ylabel="Task return")
    return style.legend(figure, panels[0], columns=4)


def retrain(folder: Path, part: Part) -> None:
    for task, arm in measuring.chosen_arms(dict.fromkeys(TASKS, ARMS), part.tasks, ()):
        arguments = f"{TASKS[task]} {ARMS[arm]} seed=1 seeds=5 eval_episodes=20"
        measuring.train(folder / task / arm, arguments.split())
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("task_return")
        area = {"in_training": run.metrics["episode/task_return"].mean()}
        finals.append(run.row("steps", "task_return") | area)
    write_table("discounts_curves", curves, KEY)
    write_table("discounts_final", finals, KEY)
