"""An agent that farms a bonus on GridWorld, the audit's verdict on it, and the guards."""

from pathlib import Path

from matplotlib.figure import Figure

import shaping
from experiments.cli.command_line import parse
from experiments.plots import style
from experiments.plots.tables import markdown
from experiments.runs import run_config
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

BONUS = ["env=GridWorld", "shaping=heuristic", "shaping.aux=misaligned"]
GUARDS = ("invariant", "delta", "clip", "gate")
ARMS = {"no shaping": BONUS[:1], "the bonus": BONUS}
ARMS |= {f"with {guard}": [*BONUS, f"shaping.{guard}=true"] for guard in GUARDS}
KEY = ["arm", "seed"]


def verdict(arguments: list[str]) -> str:
    config = run_config.resolve(run_config.compose(parse(arguments)))
    if config.shaper.traits().needs:
        return "cannot audit"
    with config.task.make() as env:
        report = shaping.audit(env, config.shaper, gamma=config.agent_settings.gamma)
    return "; ".join(f"{f.severity}: {f.kind}" for f in report.findings) or "no finding"


def tables() -> dict[str, str]:
    results = dict(iter(read_table("audit_example_final").fillna("").groupby("arm")))
    rows = [
        [
            arm.capitalize(),
            (runs := results[arm])["audit"].iloc[0].replace("_", " "),
            measuring.mean_and_interval(runs["task_return"], 1),
            f"{runs['warned'].sum()} of {len(runs)}",
        ]
        for arm in ARMS
    ]
    header = ["Reward", "The audit", "Task return", "Runs that warned"]
    return {"audit_example": markdown(header, rows, 2)}


def draw() -> Figure:
    curves = read_table("audit_example_curves")
    figure, (axes,) = style.panels(1, 1)
    style.curves(axes, measuring.split(curves, "arm", {arm: arm for arm in ARMS}), "task_return")
    axes.set(title="GridWorld, with a bonus that can be farmed", ylabel="Task return")
    return style.legend(figure, axes)


def retrain(folder: Path) -> None:
    for arm, own in ARMS.items():
        measuring.train(folder / arm, [*own, "steps=1e5", "seed=1", "seeds=5", "eval_episodes=20"])
    curves, finals = [], []
    verdicts = {arm: verdict(arguments) for arm, arguments in ARMS.items() if arguments[1:]}
    for run in measuring.finished(folder, "arm"):
        curves += run.curve("task_return")
        facts = {"warned": "best" in run.summary, "audit": verdicts.get(run.names["arm"])}
        finals.append(run.row("task_return") | facts)
    write_table("audit_example_curves", curves, KEY)
    write_table("audit_example_final", finals, KEY)
