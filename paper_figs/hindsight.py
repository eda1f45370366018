"""SAC with hindsight experience replay: alone, with a potential, and with goalGAIL."""

import dataclasses
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from envs import catalog
from experiments.plots import style
from experiments.plots.tables import markdown
from experiments.runs.episode_loop import episode_steps
from experiments.trainer.evaluation import evaluation_seeds
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.core.goals import ACHIEVED, DESIRED
from shaping.utils.settings import Seed

HER = "agent=sb3_sac agent.her=true agent.learning_rate=1e-3 agent.hidden=[64,64]"
SETTINGS = {
    "FetchReach": "env=gymnasium_robotics:FetchReach-v4 agent.num_envs=4 "
    "agent.gamma=0.95 steps=2e4",
    "PointMaze_UMaze": "env=gymnasium_robotics:PointMaze_UMaze-v3 agent.num_envs=16 "
    "agent.gamma=0.98 steps=2.5e5",
    "GoalMaze": "env=GoalMaze agent.num_envs=8 agent.gamma=0.98",
}
_POTENTIAL = f"shaping=potential shaping.phi={__name__}:nearness shaping.weight="
_GOALGAIL = "steps=1.5e5 shaping=goalgail shaping.demonstrations={}"
TASKS = {
    "FetchReach": {"none": "", "potential": f"{_POTENTIAL}30"},
    "PointMaze_UMaze": {"none": "", "potential": f"{_POTENTIAL}5"},
    "GoalMaze": {
        "none": "steps=3e5 stop_at_success=0.85",
        "goalgail": _GOALGAIL,
        "goalgail, no actions": f"{_GOALGAIL} shaping.actions=false",
    },
}
LABELS = {"none": "HER"} | {arm: f"HER + {arm}" for arm in ("potential", *[*TASKS["GoalMaze"]][1:])}
MILESTONE, EPISODES = 0.8, 100
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    methods: tuple[str, ...] = ()
    seeds: tuple[Seed, ...] = (1, 2, 3)


def nearness(obs: Any) -> float:
    return -float(np.linalg.norm(obs[ACHIEVED] - obs[DESIRED]))


def tables() -> dict[str, str]:
    finals = read_table("hindsight_final")

    def row(task: str, arm: str) -> list[str]:
        if (runs := finals.query("task == @task and arm == @arm")).empty:
            return [task, LABELS[arm], *["unmeasured"] * 3]
        each = ("never" if pd.isna(x) else f"{x / 1e3:.0f}k" for x in runs["steps_to_milestone"])
        success, paid = runs["success_rate"], runs["task_return"]
        means = measuring.mean_and_interval(success, 2), measuring.mean_and_interval(paid, 1)
        return [task, LABELS.get(arm, "The expert"), ", ".join(each) * (arm in LABELS), *means]

    header = ["Task", "Agent", f"Steps to {MILESTONE:.0%} success", "Success rate", "Task return"]
    rows = [row(task, arm) for task, arms in TASKS.items() for arm in arms]
    return {"hindsight": markdown(header, [*rows, row("GoalMaze", "expert")], 2)}


def draw() -> Figure:
    curves = read_table("hindsight_curves")
    title = "Training episodes: a line for each seed"
    tasks = [task for task in TASKS if task in set(curves["task"])]
    figure, panels = style.panels(1, len(tasks), title, sharey=True)
    for axes, task in zip(panels, tasks, strict=True):
        for (arm, label), line in zip(LABELS.items(), style.lines(), strict=False):
            own = curves[(curves["task"] == task) & (curves["arm"] == arm)]
            for _, run in own.dropna().groupby("seed"):
                axes.plot(run["step"], run["success"], label=label, linewidth=1, **line)
        axes.set(title=task, ylim=(-0.03, 1.03))
        style.steps_axis(axes)
    panels[0].set(ylabel="Success rate")
    return style.legend(figure, figure.axes, columns=2)


def retrain(folder: Path, part: Part) -> None:
    dataset = folder / "expert-v0"
    with measuring.claim(dataset) as ours:
        if ours:
            measuring.demonstrate(dataset, ["env=GoalMaze", "episodes=20"])
    for seed in part.seeds:
        for task, arm in measuring.chosen_arms(TASKS, part.tasks, part.methods):
            given = (
                f"{HER} {SETTINGS[task]} {TASKS[task][arm]} eval_episodes={EPISODES} seed={seed}"
            )
            arguments = [setting.format(dataset) for setting in given.split()]
            measuring.train(folder / task / arm / f"seed-{seed}", arguments)
    curves, finals = [], [_expert(seed) for seed in part.seeds]
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("success", points=15)
        reached = {"steps_to_milestone": measuring.steps_to(MILESTONE, run.metrics, EPISODES)}
        finals.append(run.row("steps", "success_rate", "task_return") | reached)
    write_table("hindsight_curves", curves, KEY)
    write_table("hindsight_final", finals, KEY)


def _expert(seed: int) -> dict[str, Any]:
    """Play the episodes on which the agents of this seed are evaluated."""
    env = catalog.make("GoalMaze-v0")
    advise, seeds = env.get_wrapper_attr("advise"), evaluation_seeds(seed, EPISODES)
    ends = [[*episode_steps(env, lambda step: advise(step.action), s)][-1] for s in seeds]
    return {"task": "GoalMaze", "arm": "expert", "seed": seed} | {
        "success_rate": statistics.fmean(step.info["is_success"] for step in ends),
        "task_return": statistics.fmean(step.episode_return for step in ends),
    }
