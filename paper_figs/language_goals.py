"""EAGER on BabyAI's PutNext, and LEARN on Navigation, each against its controls."""

import dataclasses
import functools
import zlib
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from envs.classic_tasks.navigation import Navigation
from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.core.words import MISSION

BONUS = "first_visit"
CAP, GOAL = 10**7, 0.5
UNTIL_HALF = [f"steps={CAP}", "agent.anneal=false", f"stop_at_success={GOAL}"]
PUT_NEXT = {method: [f"shaping={method}"] for method in ("none", "eager")}
PUT_NEXT[BONUS] = [f"shaping={BONUS}", "shaping.key=count_key"]  # privileged, and so hard to beat
# Of seeds 100 and 101, unshaped PPO does best at the default lambda, and LEARN at this one.
SHORT = "agent.gae_lambda=0.55"
TASKS = {
    "PutNext": (["env=BabyAI-PutNextLocalS5N3-v0", *UNTIL_HALF], PUT_NEXT),
    "Navigation": (
        ["env=Navigation"],
        {
            "none": ["shaping=none"],
            "learn, short": ["shaping=learn", SHORT],
            "shuffled, short": ["shaping=learn", SHORT, f"shaping.instruction={__name__}:shuffled"],
            "none, short": ["shaping=none", SHORT],
            "learn": ["shaping=learn"],
        },
    ),
}
LABELS = {
    "none": "No shaping",
    "eager": "EAGER",
    BONUS: BONUS,
    "learn, short": "LEARN, λ = 0.55",
    "shuffled, short": "Shuffled, λ = 0.55",
    "none, short": "No shaping, λ = 0.55",
    "learn": "LEARN",
}
KEY = ["task", "arm", "seed"]


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)
    methods: tuple[str, ...] = ()


def shuffled(obs: dict[str, Any]) -> str:
    """Return a random instruction, which is the same throughout an episode."""
    return _drawn(zlib.crc32(obs[MISSION].encode()))


@functools.cache
def _drawn(seed: int) -> str:
    return Navigation().reset(seed=seed)[0][MISSION]


def collect(folder: Path) -> None:
    curves, finals = [], []
    for run in measuring.finished(folder, "task", "arm"):
        curves += run.curve("success", points=25 if run.names["task"] == "Navigation" else 60)
        final = run.row("steps", "solved", "task_return", "success_rate")
        final["completed"] = round((run.metrics["episode/success"] * run.metrics["episodes"]).sum())
        finals.append(final | next(iter(run.summary.get("pretraining", {}).values()), {}))
    write_table("language_goals_curves", curves, KEY)
    write_table("language_goals_final", finals, KEY)


def _arms(table: pd.DataFrame, task: str) -> dict[str, pd.DataFrame]:
    labels = {arm: LABELS[arm] for arm in TASKS[task][1]}
    return measuring.split(table[table["task"] == task], "arm", labels)


def tables() -> dict[str, str]:
    finals = read_table("language_goals_final")
    put, walk = _arms(finals, "PutNext"), _arms(finals, "Navigation")

    def share(arms: dict[str, pd.DataFrame], label: str, measure: str) -> str:
        own, unshaped = arms[label][measure], arms[LABELS["none"]][measure]
        return "" if label == LABELS["none"] else measuring.ratio_and_interval(own, unshaped)

    def each(runs: pd.DataFrame) -> str:
        ordered = runs.sort_values("steps").itertuples()
        return ", ".join(f"{run.steps / 1e6:.2f}" if run.solved else "no" for run in ordered)

    eager = [
        [label, each(runs), *(f"{x / 1e6:.2f}" for x in runs["steps"].agg(["median", "mean"]))]
        for label, runs in put.items()
    ]
    eager = [[*row, share(put, row[0], "steps")] for row in eager]
    learn = [
        [
            label,
            measuring.mean_and_interval(runs["completed"], 0),
            share(walk, label, "completed"),
            measuring.mean_and_interval(runs["success_rate"], 2),
        ]
        for label, runs in walk.items()
    ]
    model = put[LABELS["eager"]].iloc[0]
    measures = "accuracy", "accuracy_from_the_question_alone", "no_answer_when_mismatched"
    return {
        "language_goals.answers": markdown(
            ["Right answers", "From the question alone", "`no_answer` to a mismatched question"],
            [[f"{model[measure]:.2f}" for measure in measures]],
            labels=0,
        ),
        "language_goals.eager": markdown(
            ["Shaping", "Million steps, by seed", "Median", "Mean", "Of unshaped PPO's"], eager
        ),
        "language_goals.learn": markdown(
            ["Shaping", "Episodes completed", "Of unshaped PPO's", "Final success"], learn
        ),
    }


def draw() -> Figure:
    curves = read_table("language_goals_curves")
    figure, (left, right) = style.panels(1, 2, "Training episodes of n seeds")
    figure.set_figheight(4.2)
    for (label, runs), line in zip(_arms(curves, "PutNext").items(), style.lines(), strict=False):
        for i, (_, run) in enumerate(seeds := runs.groupby("seed")):
            name = "" if i else f"{label} (n = {len(seeds)})"
            left.plot(run["step"], run["success"], label=name, linewidth=1, **line)
    left.set(title=f"PutNextLocalS5N3: each seed, until {GOAL}", ylabel="Success rate")
    left.set(xscale="log", xlim=(3e4, CAP), xlabel="Environment steps")
    left.xaxis.set_major_formatter(EngFormatter(sep=""))
    style.curves(right, _arms(curves, "Navigation"), "success")
    right.set(title="Navigation: mean and 95% bootstrap interval")
    for axes in left, right:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    return figure


def retrain(folder: Path, part: Part) -> None:
    arms = {task: own for task, (_, own) in TASKS.items()}
    for task, arm in measuring.chosen_arms(arms, part.tasks, part.methods):
        # The control misleads a model that has learned from the true instructions.
        model = [f"shaping.model={folder / task / 'learn, short'}"] * arm.startswith("shuffled")
        arguments = [*TASKS[task][0], *arms[task][arm], *model, "seed=1", "seeds=5"]
        measuring.train(folder / task / arm, arguments)
    collect(folder)
