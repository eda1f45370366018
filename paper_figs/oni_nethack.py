"""ONI on NetHack's Score task, against the task's reward alone and with a bonus for new cells."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from experiments.plots import style
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import choose
from shaping.utils.settings import Seed

COMMON = ["env=NetHack", "steps=2e6", "eval_episodes=100"]
ARMS = {
    "task": ("Task reward", ["shaping=none"]),
    "task_novelty": ("Task reward + first_visit", ["shaping=first_visit"]),
    "task_oni": ("Task reward + ONI", ["shaping=oni"]),
    "task_oni_novelty": ("Task reward + ONI + first_visit", ["shaping=oni+first_visit"]),
}
MAIN_JOB = "task_oni"  # runs as under `make run`, and is timed, so it needs an idle machine
_JUDGED = "oni", "motif", "ellm"


@dataclasses.dataclass(frozen=True)
class Part:
    arms: tuple[str, ...] = tuple(ARMS)
    seeds: tuple[Seed, ...] = (1, 2, 3)


def train_afresh(folder: Path, arguments: Sequence[str], seed: int, workers: int = 0) -> None:
    """Start any judge with no labels. Workers change the results only by rounding."""
    method, *others = (
        next(a for a in arguments if a.startswith("shaping=")).split("=")[1].split("+")
    )
    prefix = f"shaping.{method}" if others else "shaping"
    cache = [f"{prefix}.cache={folder / f'labels-{seed}.db'}"] if method in _JUDGED else []
    measuring.train(
        folder / f"seed-{seed}", [*arguments, *cache, f"agent.workers={workers}", f"seed={seed}"]
    )


def unlabelled_share(run: measuring.FinishedRun) -> float | None:
    """Of the captions seen in the last twentieth of a run, repeats included."""
    shares = run.metrics.filter(like="unlabelled_share").to_numpy()
    return float(shares[-max(1, len(shares) // 20) :].mean()) if shares.size else None


def tables() -> dict[str, str]:
    finals = read_table("oni_nethack_final")
    minutes = finals["steps"] / finals["steps_per_second"] / 60
    finals["minutes"] = minutes.where(finals["arm"] == MAIN_JOB)
    rows = measuring.split(finals, "arm", {arm: label for arm, (label, _) in ARMS.items()})
    digits = {"score": 0, "dungeon_level": 2, "kills": 1, "minutes": 0, "unlabelled_share": 3}
    return {"oni_nethack": measuring.by_seeds("Reward", rows, digits)}


def draw() -> Figure:
    curves = read_table("oni_nethack_curves")
    figure, (axes,) = style.panels(1, 1)
    style.curves(axes, measuring.split(curves, "arm", {a: ARMS[a][0] for a in ARMS}), "score")
    axes.set(title="NetHack's Score task", ylabel="Game score", ylim=(0, None))
    return style.legend(figure, axes, columns=2)


def retrain(folder: Path, part: Part) -> None:
    for seed, arm in itertools.product(part.seeds, [choose("arm", a, ARMS) for a in part.arms]):
        train_afresh(folder / arm, [*COMMON, *ARMS[arm][1]], seed, workers=int(arm == MAIN_JOB))
    curves, finals = [], []
    for run in measuring.finished(folder, "arm"):
        curves += run.curve("score", points=20)
        row = run.row("steps", "steps_per_second", "eval_episodes", "task_return", "labels")
        row |= {"unlabelled_share": unlabelled_share(run)}
        finals.append(row | run.summary["eval_statistics"])
    write_table("oni_nethack_curves", curves, ["arm", "seed"])
    write_table("oni_nethack_final", finals, ["arm", "seed"])
