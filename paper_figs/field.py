"""The bonus auto on other people's sparse tasks, under our PPO and stable-baselines3's."""

import dataclasses
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.benchmark.results import score
from experiments.benchmark.suites import FIELD, FIELD_HELD_OUT
from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.settings import Seed

ARMS = {
    "none": ("Our PPO", ["shaping=none"]),
    "auto": ("Our PPO + auto", ["shaping=auto"]),
    "sb3_auto": ("SB3's PPO + auto", ["shaping=auto", "agent=sb3_ppo"]),
}
# Where its PPO, which has no log barrier, gets twice the budget.
SB3_STEPS = {"Taxi": 1e6, "MiniHack-MultiRoom-N4": 1.2e6}
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(FIELD)
    arms: tuple[str, ...] = ()
    seeds: tuple[Seed, ...] = (1, 2, 3)


def tables() -> dict[str, str]:
    finals = read_table("field_final")

    def row(name: str) -> list[str]:
        runs = finals[finals["task"] == name]
        budget = float(FIELD[name].arguments.partition("steps=")[2].split()[0])
        return [name, f"{budget / 1e6:.2f}M", *(_cell(runs[runs["arm"] == arm]) for arm in ARMS)]

    header = ["Task", "Budget", *(label for label, _ in ARMS.values())]
    halves = {"held_out": FIELD_HELD_OUT, "tuning": [t for t in FIELD if t not in FIELD_HELD_OUT]}
    return {f"field.{half}": markdown(header, [*map(row, own)]) for half, own in halves.items()}


def _cell(runs: pd.DataFrame) -> str:
    if runs.empty:
        return "unmeasured"
    rates = runs["score"].clip(lower=0)  # a failure in DeepSea has a small cost
    each = ", ".join(f"{rate:.2f}" for rate in rates)
    return f"{measuring.mean_and_interval(rates, 2)} ({each})"


def draw() -> Figure:
    curves = read_table("field_curves")
    tasks = [task for task in FIELD if task in set(curves["task"])]
    title = "Training episodes: a line for each seed"
    figure, panels = style.panels(-(-len(tasks) // 3), 3, title, sharey=True)
    for axes, task in zip(panels, tasks, strict=False):
        for (arm, (label, _)), line in zip(ARMS.items(), style.lines(), strict=False):
            runs = curves[(curves["task"] == task) & (curves["arm"] == arm)]
            for _, run in runs.dropna().groupby("seed"):
                axes.plot(run["step"], run["score"], label=label, linewidth=1, **line)
        axes.set(title=task, ylim=(-0.03, 1.03))
        style.steps_axis(axes)
    for axes in panels[::3]:
        axes.set(ylabel="Success rate")
    for axes in panels[len(tasks) :]:
        axes.remove()
    return style.legend(figure, figure.axes, columns=3)


def retrain(folder: Path, part: Part) -> None:
    for name, arm in measuring.chosen_arms(dict.fromkeys(FIELD, ARMS), part.tasks, part.arms):
        for seed in part.seeds:
            arguments = [*FIELD[name].arguments.split(), *ARMS[arm][1], f"seed={seed}"]
            if arm == "sb3_auto" and name in SB3_STEPS:
                arguments = [own for own in arguments if not own.startswith("steps=")]
                arguments.append(f"steps={SB3_STEPS[name]}")
            measuring.train(folder / name / arm / f"seed-{seed}", arguments)
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        task = FIELD[run.names["task"]]
        for point in run.curve(measure := task.measure.removesuffix("_rate")):
            curves.append(run.names | {"step": point["step"], "score": score(task, point[measure])})
        final = {"score": score(task, run.summary[task.measure])}
        finals.append(run.row("steps", "eval_episodes", "task_return") | final)
    write_table("field_curves", curves, KEY)
    write_table("field_final", finals, KEY)
