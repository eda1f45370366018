"""Good and misleading heuristics under each method, and the other learned rewards."""

import dataclasses
import itertools
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.benchmark import results
from experiments.benchmark.suites import SUITES
from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

HEURISTICS = ("good", "misaligned")
GIVEN = {"heuristic": "aux", "potential": "phi", "barfi": "aux", "bipars": "aux"}
NAMES = {
    "none": "No shaping",
    "heuristic": "Plain sum",
    "potential": "Potential",
    "barfi": "BARFI",
    "bipars": "BiPaRS",
}
HARD = ("ShortMountainCar", "SparseAcrobot", "WeakPendulum")  # random play is never paid
CROSSED = ("GridWorld", "CartPole", "SparseMountainCar", "Pendulum", *HARD)
# An agent that never learns stands for random play.
BASE = {"random": ["steps=1", "agent.learning_rate=1e-12"], "none": []}
ARMS = BASE | {
    f"{method}, {heuristic}": [f"shaping={method}", f"shaping.{setting}={heuristic}"]
    for method, setting in GIVEN.items()
    for heuristic in HEURISTICS
}
# BARFI's two halves: its decay, which halves a weight in 6.6 rollouts, and its gradient.
HALVES = {
    f"{arm}, {half}": [*ARMS[arm], setting]
    for method, half, setting in (
        ("heuristic", "fading", "shaping.anneal.half_life=13500"),
        ("barfi", "no decay", "shaping.decay=0"),
    )
    for arm in (f"{method}, {heuristic}" for heuristic in HEURISTICS)
}
LIRPG = {"lirpg": ["shaping=lirpg"]}
TASKS = dict.fromkeys(CROSSED, ARMS) | {
    **dict.fromkeys(HARD, ARMS | LIRPG),
    "CartPole": ARMS | HALVES,
    "Pendulum": ARMS | {"heron": ["shaping=heron", "task_weight=0"]},
    "DelayedPendulum": BASE | LIRPG,
    "Chain": BASE
    | {
        "explors": ["shaping=explors"],
        "explors, bonus alone": ["shaping=explors", "shaping.learning_rate=0"],
        "explors, learned alone": ["shaping=explors", "shaping.bonus=0"],
    },
}
SCORED = SUITES["control"]["small"].tasks
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    methods: tuple[str, ...] = ()


def arguments(task: str, arm: str) -> list[str]:
    seeds = f"seeds={10 if task == 'CartPole' else 5}"
    return [f"env={task}", *TASKS[task][arm], "seed=1", seeds, "eval_episodes=20"]


def collect(folder: Path) -> None:
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        final, metrics = run.row("steps", "task_return", "success_rate"), run.metrics
        final["skipped_steps"] = metrics.iloc[-1].get("shaping/skipped_steps")
        if (weights := metrics.get("shaping/heuristic_weight")) is not None:
            final["early_weight"] = weights[: len(weights) // 4].mean()
            final["last_weight"] = weights.iloc[-1]
        if final["arm"] != "random" and final["task"] in CROSSED:
            curves += run.curve("task_return")
            final |= results.of_run(SCORED[final["task"]], run.path)
        finals.append(final)
    write_table("learned_rewards_curves", curves, KEY)
    write_table("learned_rewards_final", finals, KEY)


def arm_of(method: str, heuristic: str) -> str:
    return method if method in BASE else f"{method}, {heuristic}"


def _capped(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.fillna({"steps_to_solve": runs["steps"]})


def tables() -> dict[str, str]:
    runs = dict(iter(read_table("learned_rewards_final").groupby(["task", "arm"])))

    def cell(task: str, arm: str) -> str:
        size = max(abs(own["task_return"]).max() for (at, _), own in runs.items() if at == task)
        digits = 2 if size <= 1 else 1 if size < 100 else 0
        return measuring.mean_and_interval(runs[task, arm]["task_return"], digits)

    crossed = [
        [task, heuristic, *(cell(task, arm_of(m, heuristic)) for m in ("random", *NAMES))]
        for task in CROSSED
        for heuristic in HEURISTICS
    ]
    others = [
        [task, f"`{arm}`", cell(task, arm), cell(task, "none"), cell(task, "random")]
        for task, arms in TASKS.items()
        for arm in arms
        if arm not in ARMS | HALVES
    ]
    header = ["Task", "Heuristic", "Random", *NAMES.values()]
    beside = ["Task", "Method", "Its return", "No shaping", "Random"]
    shown = [arm_of(m, h) for m in ("barfi", "bipars") for h in HEURISTICS]
    balancing = {f"`{arm}`": _capped(runs["CartPole", arm]) for arm in ("none", *shown, *HALVES)}
    digits = {"task_return": 0, "steps_to_solve": 0, "early_weight": 2, "last_weight": 2}
    return {
        "learned_rewards.crossed": markdown(header, crossed, 2),
        "learned_rewards.cart_pole": measuring.by_seeds("CartPole", balancing, digits),
        "learned_rewards.others": markdown(beside, others, 2),
    }


def draw() -> Figure:
    curves = read_table("learned_rewards_curves")
    figure, panels = style.panels(len(CROSSED), 2, f"{style.BANDS} (CartPole has 10)", sharey="row")
    for axes, (task, heuristic) in zip(panels, itertools.product(CROSSED, HEURISTICS), strict=True):
        labels = {arm_of(method, heuristic): name for method, name in NAMES.items()}
        arms = measuring.split(curves[curves["task"] == task], "arm", labels)
        style.curves(axes, arms, "task_return")
        axes.set(title=f"{task}, {heuristic}", ylabel="Task return" * (heuristic == "good"))
    return style.legend(figure, panels[0])


def retrain(folder: Path, part: Part) -> None:
    for task, arm in measuring.chosen_arms(TASKS, part.tasks, part.methods):
        measuring.train(folder / task / arm, arguments(task, arm))
    collect(folder)
