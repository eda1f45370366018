"""Each bonus at its defaults: whether it harms easy tasks, and which hard ones it solves."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.bonus_tuning import KEYED
from paper_figs.bonus_tuning import METHODS as BONUSES
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import choose

METHODS = {name: [f"shaping={name}"] for name in ("none", "auto", *BONUSES, "airs")}
PRIVILEGED = {f"{name}, privileged": [f"shaping={name}", "shaping.key=count_key"] for name in KEYED}
PRIVILEGED_VISITS = {"first_visit, privileged": PRIVILEGED["first_visit, privileged"]}
EASY = {
    "DoorKey-5x5": ["env=MiniGrid-DoorKey-5x5-v0"],
    "CartPole": ["env=gymnax/CartPole-v1"],
    "Pendulum": [
        "env=gymnax/Pendulum-v1",
        "agent.gamma=0.95",
        "agent.epochs=10",
        "agent.entropy_weight=0",
    ],
}
SPARSE = {
    "DoorKey-8x8": ["env=DoorKey", "steps=2e6"],
    "MultiRoom-N7-S4": ["env=MultiRoom", "steps=2e6"],
    "KeyCorridorS3R3": ["env=KeyCorridor", "steps=2e6"],
}
# Lower seeds, and those from 100, had a part in choosing these presets.
HARD = {
    "KeyCorridorS4R3": ["env=KeyCorridorS4", "steps=3e6", "seed=7"],
    "KeyCorridorS6R3": ["env=KeyCorridorS6", "steps=1e7"],
    "ObstructedMaze-2Dlh": ["env=ObstructedMaze", "steps=1e7", "seed=4"],
}
# The harmful arm gives ten times as much for stalling as the task gives for finishing.
HARMFUL = {"weight": 0.1, "normalize": "bonus", "center": "false", "half_life": "null"}
AIRS = ["shaping=airs", "seed=10", *(f"shaping.icm.{k}={v}" for k, v in HARMFUL.items())]
ARMS = {
    **PRIVILEGED_VISITS,
    "harmful icm": ["shaping=icm", *(f"shaping.{k}={v}" for k, v in HARMFUL.items())],
    "airs over both": [
        *AIRS,
        "shaping.arms=[first_visit,icm]",
        "shaping.first_visit.key=count_key",
    ],
    # Here the harmful arm goes first.
    "airs over harmful icm and noveld": [
        *AIRS,
        "shaping.arms=[icm,noveld]",
        "shaping.noveld.key=count_key",
    ],
}
GATED = [f"first_visit*{name}" for name in ("rnd", "icm", "e3b", "re3", "revd")]
UNTIL_SOLVED = ["stop_at_success=0.95"]


@dataclasses.dataclass(frozen=True)
class Study:
    tasks: dict[str, list[str]]
    methods: dict[str, list[str]]
    common: list[str]

    def arguments(self, task: str, method: str) -> list[str]:
        typed = ["seed=1", "seeds=3", *self.common, *self.tasks[task], *self.methods[method]]
        return list({argument.partition("=")[0]: argument for argument in typed}.values())


# Random play is a policy that takes one step of no size.
RANDOM = {"random": ["agent.learning_rate=1e-12", "steps=1", "eval_episodes=100"]}
AUTO = {"auto": METHODS["auto"]}
STUDIES = {
    "harm": Study(EASY, METHODS | RANDOM, ["steps=3e5", "eval_episodes=30"]),
    "harm_of_auto": Study(
        {"Acrobot": ["env=gymnax/Acrobot-v1"], "LunarLander": ["env=LunarLander-v3"]},
        {"none": METHODS["none"]} | AUTO | RANDOM,
        ["steps=3e5", "eval_episodes=30"],
    ),
    "sparse": Study(SPARSE, METHODS | PRIVILEGED, [*UNTIL_SOLVED, "eval_episodes=50"]),
    "gated": Study(
        {"KeyCorridorS3R3": SPARSE["KeyCorridorS3R3"]},
        {name: [f"shaping={name}"] for name in GATED},
        [*UNTIL_SOLVED, "eval_episodes=50"],
    ),
    "hard": Study(HARD, AUTO | PRIVILEGED_VISITS, ["stop_at_success=0.99"]),
    "full": Study(
        {"ObstructedMaze-Full": ["env=MiniGrid-ObstructedMaze-Full-v0", "steps=2e7", "seeds=1"]},
        AUTO,
        [*UNTIL_SOLVED, "agent.anneal=false"],
    ),
    "airs": Study({"DoorKey-8x8": ["env=DoorKey"]}, ARMS, ["steps=1e6", "eval_episodes=50"]),
}


@dataclasses.dataclass(frozen=True)
class Part:
    studies: tuple[str, ...] = tuple(STUDIES)
    methods: tuple[str, ...] = ()


def planned(folder: Path, part: Part) -> Iterator[tuple[Path, list[str]]]:
    known = {method for study in STUDIES.values() for method in study.methods}
    methods = [choose("method", method, known) for method in part.methods] or known
    for name in [choose("study", study, STUDIES) for study in part.studies]:
        study = STUDIES[name]
        for method, task in itertools.product(study.methods, study.tasks):
            if method in methods:
                path, arguments = folder / name / task / method, study.arguments(task, method)
                yield path / "seed-1" if "seeds=1" in arguments else path, arguments


def tables() -> dict[str, str]:
    results, tables = read_table("bonuses"), {}
    for name, study in STUDIES.items():
        own = results[results["study"] == name]
        cell = _gain if "harm" in name else _final if name == "airs" else _solving
        rows = [
            [f"`{method}`".replace(", privileged`", "`, privileged")]
            + [cell(own[own["task"] == task], method) for task in study.tasks]
            for method in study.methods
            if method in set(own["method"]) - {"random"}
        ]
        tables[f"bonuses.{name}"] = markdown(["Method", *study.tasks], rows)
    return tables


def _gain(runs: pd.DataFrame, method: str) -> str:
    """The gain over random play, as a share of unshaped PPO's mean gain."""
    returns = runs.set_index("method")["task_return"]
    if not {method, "random", "none"} <= set(returns.index):
        return "unmeasured"
    gains = returns - returns["random"].mean()
    return measuring.mean_and_interval(gains[[method]] / gains["none"].mean(), 2)


def _solving(runs: pd.DataFrame, method: str) -> str:
    """The mean success and, for each seed, the millions of steps after which it had solved it."""
    if (own := runs[runs["method"] == method]).empty:
        return "unmeasured"
    steps = [f"{run.steps / 1e6:.2f}" if run.solved else "no" for run in own.itertuples()]
    return f"{own['success_rate'].mean():.2f} ({', '.join(steps)})"


def _final(runs: pd.DataFrame, method: str) -> str:
    return measuring.mean_and_interval(runs[runs["method"] == method]["task_return"], 2)


def retrain(folder: Path, part: Part) -> None:
    for path, run in planned(folder, part):
        measuring.train(path, run)
    kept = ("steps", "solved", "eval_episodes", "success_rate", "task_return")
    rows = [run.row(*kept) for run in measuring.finished(folder, "study", "task", "method")]
    write_table("bonuses", rows, ["study", "task", "method", "seed"])
