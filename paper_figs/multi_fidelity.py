"""A costly reward from 5% of its calls: on two control tasks, and with two judges of captions."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from envs.classic_tasks.control_hints import mountain_car_pumping, mountain_car_speed
from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.core.contract import Transition
from shaping.core.features import traceable
from shaping.utils.pytree import Array

TILT = 1.0  # the angle by which the cheap model of the pendulum mistakes the top


def _pendulum(step: Transition, top: float) -> Array:
    xp = step.obs.__array_namespace__()
    angle = (xp.atan2(step.obs[1], step.obs[0]) - top + np.pi) % (2 * np.pi) - np.pi
    return -(angle**2) - 0.1 * step.obs[2] ** 2 - 0.001 * step.action[0] ** 2


@traceable
def upright(step: Transition) -> Array:
    return _pendulum(step, 0)


@traceable
def tilted(step: Transition) -> Array:
    return _pendulum(step, TILT)


@traceable
def nothing(step: Transition) -> float:
    return 0.0


def _arms(low: Any, high: Any) -> dict[str, list[str]]:
    low, high = (f"{function.__module__}:{function.__name__}" for function in (low, high))
    learned = ["shaping=multi_fidelity", f"shaping.high={high}"]
    return {
        "The cheap reward": ["shaping=heuristic", f"shaping.aux={low}"],
        "multi_fidelity": [*learned, f"shaping.low={low}"],
        "The costly reward": ["shaping=heuristic", f"shaping.aux={high}"],
    }


TASKS = {
    "Pendulum": (["task_weight=0"], _arms(tilted, upright)),
    "ShortMountainCar": ([], _arms(mountain_car_speed, mountain_car_pumping)),
}
SEEDS = range(1, 6)
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)


def tables() -> dict[str, str]:
    finals, rows = read_table("multi_fidelity_final"), []
    for task, (_, arms) in TASKS.items():
        runs = measuring.split(finals[finals["task"] == task], "arm", {arm: arm for arm in arms})
        low, _, high = (own["task_return"].mean() for own in runs.values())
        for arm, own in runs.items():
            calls = own["costly_calls"].fillna(own["steps"] * ("costly" in arm)) / own["steps"]
            gain = measuring.mean_and_interval((own["task_return"] - low) / (high - low), 2)
            shown = measuring.mean_and_interval(own["task_return"], 2 if high > 0 else 0), gain
            rows.append([task, arm, f"{calls.mean():.0%}", *shown])
    header = ["Task", "Reward", "Costly calls", "Task return", "Share of the gain"]
    return {"multi_fidelity": markdown(header, rows, 2)}


def draw() -> Figure:
    curves = read_table("multi_fidelity_curves")
    figure, panels = style.panels(1, len(TASKS))
    for axes, (task, (_, arms)) in zip(panels, TASKS.items(), strict=True):
        own = measuring.split(curves[curves["task"] == task], "arm", {arm: arm for arm in arms})
        style.curves(axes, own, "task_return")
        axes.set(title=task, ylabel="Task return")
    return style.legend(figure, panels[0])


def retrain(folder: Path, part: Part) -> None:
    for task, arm in measuring.chosen_arms({t: TASKS[t][1] for t in TASKS}, part.tasks, ()):
        common, arms = TASKS[task]
        seeds = "seed=1", f"seeds={len(SEEDS)}", "eval_episodes=50", "steps=1.5e5"
        measuring.train(folder / task / arm, [f"env={task}", *common, *arms[arm], *seeds])
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("task_return")
        finals.append(run.row("steps", "task_return", "costly_calls"))
    write_table("multi_fidelity_curves", curves, KEY)
    write_table("multi_fidelity_final", finals, KEY)
