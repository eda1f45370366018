"""GAIL and AIRL from a trained policy's demonstrations, and AIRL's reward under other dynamics."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from experiments.plots import style
from paper_figs import learned_rewards, measuring
from paper_figs.data_files import read_table, write_table

METHODS = {
    f"{method}{variant}": [f"shaping={method}", "task_weight=0", *more]
    for variant, more in {"": [], ", no actions": ["shaping.actions=false"]}.items()
    for method in ("gail", "airl")
}
TASKS = dict.fromkeys(["CartPole", "Pendulum"], METHODS)
RANDOM = learned_rewards.BASE["random"]
CHANGED = {"Pendulum, g = 16": "env.g=16"}
SEEDS = 1, 2, 3
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = (*TASKS, *CHANGED)
    methods: tuple[str, ...] = ()


def imitate(folder: Path, task: str, arm: str) -> None:
    common, dataset = [f"env={task}", "eval_episodes=100"], folder / task / "expert-v0"
    measuring.train(expert := folder / task / "expert" / "seed-0", [*common, "seed=0"])
    measuring.train(folder / task / "random" / "seed-0", [*common, *RANDOM, "seed=0"])
    measuring.demonstrate(dataset, [f"run={expert}", "episodes=20"])
    own = [*METHODS[arm], f"shaping.demonstrations={dataset}"]
    measuring.train(folder / task / arm, [*common, *own, "seed=1", f"seeds={len(SEEDS)}"])


def transfer(folder: Path, task: str) -> None:
    """Each fresh agent has the reward of another seed, or the task's, or that seed's policy."""
    imitate(folder, "Pendulum", "airl")
    for seed in SEEDS:
        source = folder / "Pendulum" / "airl" / f"seed-{seed}"
        last = max((source / "checkpoints").glob("step-*.npz"))
        arms = {
            "airl's reward": [f"shaping=run:{source}"],
            "airl's policy": [f"start={last}", *RANDOM],
            "the task's reward": [],
        }
        for arm, own in arms.items():
            path = folder / task / arm / f"seed-{seed}"
            measuring.train(
                path, ["env=Pendulum", CHANGED[task], "eval_episodes=100", *own, f"seed={seed}"]
            )


def tables() -> dict[str, str]:
    finals = read_table("imitation_final")
    ends = finals.pivot_table("task_return", "task", "arm")
    low, high = (finals["task"].map(ends[arm]) for arm in ("random", "expert"))
    finals["share_of_the_expert"] = (finals["task_return"] - low) / (high - low)
    rows = {
        f"{task}: {arm}": finals.query("task == @task and arm == @arm")
        for task in TASKS
        for arm in ("random", "expert", *METHODS)
    }
    digits = {"task_return": 0, "share_of_the_expert": 2}
    changed = {
        f"{task}: {arm}": runs
        for (task, arm), runs in finals.groupby(["task", "arm"])
        if task in CHANGED
    }
    return {
        "imitation": measuring.by_seeds("Task and policy", rows, digits),
        "imitation.transfer": measuring.by_seeds("Task and reward", changed, {"task_return": 0}),
    }


def draw() -> Figure:
    curves = read_table("imitation_curves")
    figure, panels = style.panels(1, len(TASKS))
    for axes, task in zip(panels, TASKS, strict=True):
        arms = measuring.split(curves[curves["task"] == task], "arm", {m: m for m in METHODS})
        style.curves(axes, arms, "task_return", first=1)
        axes.set(title=task, ylabel="Task return")
    return style.legend(figure, panels[0], columns=2)


def retrain(folder: Path, part: Part) -> None:
    for task, arm in measuring.chosen_arms(
        TASKS, [task for task in part.tasks if task not in CHANGED], part.methods
    ):
        imitate(folder, task, arm)
    for task in (task for task in part.tasks if task in CHANGED):
        transfer(folder, task)
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("task_return") if run.names["arm"] in METHODS else []
        finals.append(run.row("steps", "task_return"))
    write_table("imitation_curves", curves, KEY)
    write_table("imitation_final", finals, KEY)
