"""The distance actor on far goals, PLDM's planner and potential, and ARP on unseen goals."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from envs import catalog
from experiments.plots import style
from experiments.runs import load_policy
from experiments.runs.directories import RunDirectory
from experiments.trainer import evaluation
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table


class Trial(NamedTuple):
    """``{}`` in an arm stands for the dataset that ``recording`` makes.

    Attributes:
        other_goals: The task, if any, on which the final policies play too.
    """

    title: str
    task: str
    recording: str
    arms: Mapping[str, str]
    other_goals: tuple[str, dict[str, bool]] | None = None


_TWO_ROOMS, _ARP = "env=GoalMaze env.layout=two_rooms", "agent=arp agent.demonstrations={}"
TRIALS = {
    "distance": Trial(
        "Four rooms, any goal",
        "env=GoalMaze agent=distance seed=7 snapshots=2",
        "",
        {"no bridges": "agent.bridges=0", "bridges": ""},
        ("GoalMaze-v0", {"far": True}),
    ),
    "planner": Trial(
        "Across two rooms",
        f"{_TWO_ROOMS} env.far=true steps=2560 seed=4",
        f"{_TWO_ROOMS} random=true",
        {"PLDM's planner": "agent=pldm agent.demonstrations={}"},
    ),
    "potential": Trial(
        "Across two rooms, under PPO",
        f"{_TWO_ROOMS} env.far=true seed=4",
        f"{_TWO_ROOMS} random=true",
        {"no shaping": "", "pldm": "shaping=pldm shaping.weight=20 shaping.demonstrations={}"},
    ),
    "arp": Trial(
        "Gallery, unseen instructions",
        "env=Gallery env.unseen=true seed=4",
        "env=Gallery episodes=500 noise=false",
        {
            "no return": f"{_ARP} agent.returns=false",
            "ARP": _ARP,
            "ARP, fine-tuned": f"{_ARP} agent.fine_tuning=500",
        },
        ("Gallery-v0", {}),
    ),
}
EPISODES = 100
KEY = ["trial", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    trials: tuple[str, ...] = tuple(TRIALS)


def tables() -> dict[str, str]:
    finals = read_table("reward_free_final")
    columns = {
        "distance": {
            "success_rate": "any_goal",
            "halfway": "far_goals_halfway",
            "on_other_goals": "far_goals",
        },
        "planner": {"success_rate": "success_rate", "task_return": "task_return"},
        "potential": {"success_rate": "success_rate", "task_return": "task_return"},
        "arp": {"on_other_goals": "usual_instructions", "success_rate": "unseen_instructions"},
    }

    def table(name: str) -> str:
        own = finals[finals["trial"] == name].rename(columns=columns[name])
        rows = measuring.split(own, "arm", {arm: arm for arm in TRIALS[name].arms})
        digits = {column: 1 if "return" in column else 2 for column in columns[name].values()}
        return measuring.by_seeds("Agent", rows, digits)

    return {f"reward_free.{name}": table(name) for name in TRIALS}


def draw() -> Figure:
    curves = read_table("reward_free_curves")
    figure, panels = style.panels(2, 2, sharey=True)
    figure.set_figheight(7)
    for axes, (name, trial) in zip(panels, TRIALS.items(), strict=True):
        arms = measuring.split(curves[curves["trial"] == name], "arm", {a: a for a in trial.arms})
        style.curves(axes, arms, "success", first=int(len(arms) == 1))
        axes.set(title=trial.title, ylim=(-0.02, 1.02))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    for axes in panels[::2]:
        axes.set(ylabel="Success rate")
    return figure


def retrain(folder: Path, part: Part) -> None:
    arms = {name: trial.arms for name, trial in TRIALS.items()}
    for name, arm in measuring.chosen_arms(arms, part.trials, ()):
        trial, dataset = TRIALS[name], folder / name / "recorded-v0"
        if trial.recording:
            measuring.demonstrate(dataset, trial.recording.split())
        own = [setting.format(dataset) for setting in trial.arms[arm].split()]
        common = [*trial.task.split(), f"eval_episodes={EPISODES}", "seeds=3"]
        measuring.train(folder / name / arm, [*common, *own])
    curves, finals = [], []
    for run in measuring.finished(folder, "trial", "arm"):
        if run.names["trial"] in part.trials:
            curves += run.curve("success", points=10)
            finals.append(run.row("steps", "success_rate", "task_return") | _on_other_goals(run))
    write_table("reward_free_curves", curves, KEY)
    write_table("reward_free_final", finals, KEY)


def _on_other_goals(run: measuring.FinishedRun) -> dict[str, float]:
    if not (other := TRIALS[run.names["trial"]].other_goals):
        return {}
    task, seeds = (
        catalog.find(other[0], **other[1]),
        evaluation.evaluation_seeds(run.names["seed"], EPISODES),
    )

    def success(path: Path) -> float:
        steps = evaluation.evaluation_steps(task, load_policy(path), seeds)
        return float(sum(step.info["is_success"] for step in steps if step.done) / EPISODES)

    snapshots = RunDirectory(run.path).snapshot_files()
    halfway = {"halfway": success(snapshots[0])} if snapshots else {}
    return halfway | {"on_other_goals": success(run.path)}
