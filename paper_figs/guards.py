"""Each guard on a reward with the flaw that it is meant for, and the audit's name for that flaw."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

import shaping
from experiments.cli.command_line import parse
from experiments.plots import style
from experiments.plots.tables import markdown
from experiments.runs import run_config
from experiments.trainer.summaries import interval
from paper_figs import flawed_rewards, measuring
from paper_figs.data_files import read_table, write_table

UNGUARDED, UNSHAPED = "no guard", "no shaping"
KEY = ["flaw", "arm", "seed"]


class Flaw(NamedTuple):
    """Arguments of ``experiments.run``, with spaces between them. A guard's are its own keys."""

    task: str
    reward: str
    guards: dict[str, str]

    def arguments(self, arm: str) -> list[str]:
        own = [f"shaping.{arm}.{setting}" for setting in self.guards.get(arm, "").split()]
        guard = [] if arm in (UNGUARDED, UNSHAPED) else own or [f"shaping.{arm}=true"]
        return [*self.task.split(), *(self.reward.split() if arm != UNSHAPED else []), *guard]


def _term(name: str, weight: float) -> str:
    return f"shaping=heuristic shaping.aux={flawed_rewards.__name__}:{name} shaping.weight={weight}"


def _defaults(*guards: str) -> dict[str, str]:
    return dict.fromkeys(guards, "")


_GRID, _MISALIGNED = "env=GridWorld steps=1e5", "shaping=heuristic shaping.aux=misaligned"
FLAWS = {
    "a bonus for a place": Flaw(
        _GRID,
        _MISALIGNED,
        _defaults("invariant", "adops", "clip", "gate", "delta", "competence", "redistribute")
        | {"anneal": "until=5e4", "trust": "high=200"},
    ),
    "a small bonus for a place": Flaw(
        _GRID,
        f"{_MISALIGNED} shaping.weight=0.1",
        _defaults("adops", "competence") | {"trust": "high=20"},
    ),
    "a bonus for every step": Flaw(
        _GRID, _term("one", 3), _defaults("invariant", "delta", "clip") | {"reference": "per=step"}
    ),
    "progress that is paid again": Flaw(
        _GRID, _term("share_done", 5), _defaults("progress", "invariant", "clip")
    ),
    "no charge for going back": Flaw(
        _GRID, _term("gain_without_loss", 50), _defaults("invariant", "clip")
    ),
    "models with blind spots": Flaw(
        _GRID, f"shaping={flawed_rewards.__name__}:blind_spots", _defaults("ensemble")
    ),
    "false approvals": Flaw(
        _GRID,
        f"shaping={flawed_rewards.__name__}:CarelessJudge task_weight=0",
        {"denoise": f"per=step false_positives={flawed_rewards.FALSE_POSITIVES}"},
    ),
    "a cost for every step": Flaw(
        "env=CartPole steps=1e5",
        _term("one", -2),
        _defaults("invariant") | {"reference": "per=step"},
    ),
    "a cost for effort": Flaw(
        "env=SparseMountainCar steps=3e5", _term("pushing", -0.002), {"competence": "mode=cost"}
    ),
    "a proxy": Flaw(
        "env=Pendulum steps=1.5e5", _MISALIGNED, _defaults("invariant") | {"anneal": "until=5e4"}
    ),
}


@dataclasses.dataclass(frozen=True)
class Part:
    flaws: tuple[str, ...] = tuple(FLAWS)


def kind_of(flaw: Flaw) -> str:
    """What the audit calls the exploit, if it finds one."""
    config = run_config.resolve(run_config.compose(parse(flaw.arguments(UNGUARDED))))
    gamma, weight = config.agent_settings.gamma, config.settings.task_weight
    with config.task.make() as env:
        report = shaping.audit(env, config.shaper, gamma=gamma, task_weight=weight, seconds=600)
    return report.findings[0].kind if report.verdict == "gameable" else "undecided"


def verdict(runs: pd.DataFrame, guard: str) -> str:
    """A guard cures a flaw if it wins back nine tenths of the return that the flaw costs."""
    returns = runs.pivot(index="seed", columns="arm", values="task_return")
    gains, lost = (returns[arm] - returns[UNGUARDED] for arm in (guard, UNSHAPED))
    if (interval(gains.tolist()) or [0])[0] <= 0:
        return "no clear gain"
    return "cures" if gains.mean() >= 0.9 * lost.mean() else "helps"


def tables() -> dict[str, str]:
    finals, rows = read_table("guards_final"), []
    for name, flaw in FLAWS.items():
        runs = finals[finals["flaw"] == name]
        digits = 2 if runs["task_return"].abs().max() <= 1 else 0
        cells = {
            arm: measuring.mean_and_interval(own["task_return"], digits)
            for arm, own in runs.groupby("arm")
        }
        shared = [name.capitalize(), runs["audit"].iloc[0].replace("_", " ")]
        shared += [cells[UNSHAPED], cells[UNGUARDED]]
        for place, guard in enumerate(flaw.guards):
            own = [f"`{guard}`", cells[guard], verdict(runs, guard)]
            rows.append([*(cell * (place == 0) for cell in shared), *own])
    header = ["Flaw", "The audit", "No shaping", "No guard", "Guard", "With it", "Verdict"]
    return {"guards": markdown(header, rows, 2)}


def draw() -> Figure:
    curves = read_table("guards_curves")
    shown = [UNSHAPED, UNGUARDED, "invariant", "gate", "anneal"]
    figure, (axes,) = style.panels(1, 1)
    style.curves(axes, measuring.split(curves, "arm", {arm: arm for arm in shown}), "task_return")
    axes.set(title="GridWorld, with a bonus for its middle", ylabel="Task return")
    return style.legend(figure, axes)


def retrain(folder: Path, part: Part) -> None:
    arms = {name: [UNSHAPED, UNGUARDED, *flaw.guards] for name, flaw in FLAWS.items()}
    for name, arm in measuring.chosen_arms(arms, part.flaws, ()):
        arguments = [*FLAWS[name].arguments(arm), "seed=1", "seeds=5", "eval_episodes=20"]
        measuring.train(folder / name / arm, arguments)
    curves, finals, kinds = [], [], {name: kind_of(FLAWS[name]) for name in part.flaws}
    for run in measuring.finished(folder, "flaw", "arm"):
        if (name := run.names["flaw"]) in kinds:
            curves += run.curve("task_return") if name == next(iter(FLAWS)) else []
            finals.append(run.row("task_return") | {"audit": kinds[name]})
    write_table("guards_curves", curves, KEY)
    write_table("guards_final", finals, KEY)
