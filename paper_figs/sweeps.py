"""A sweep from a poor weight, and its time against SB3 under Optuna. Use two idle cores."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import pandas as pd

from experiments.cli.command_line import parse
from experiments.plots.tables import markdown
from experiments.runs import run_config
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table

RUN = ["env=DoorKey", "steps=2e5", "seeds=2"]
POOR, WORKERS = 10, 2
SWEEP = [*RUN, "shaping=first_visit", "shaping.weight=tag(log,interval(1e-5,10))"]
SWEEP += ["shaping.key=count_key", f"first.shaping.weight={POOR}", f"workers={WORKERS}"]
WHOLE = "Ours, and the winner on 5 fresh seeds"
OURS = {
    WHOLE: (32, []),
    "Ours, without pruning": (8, ["prune=false", "confirm=0"]),
}
BASELINE, BASELINE_TRIALS = "stable-baselines3 under Optuna, without pruning", 2


def tables() -> dict[str, str]:
    times = read_table("sweeps").set_index("sweep")
    each, whole = times["seconds"] / times["trials"], times.loc[WHOLE]
    rows = [
        [
            name,
            f"{trials}",
            f"{seconds:.0f}",
            f"{each[name]:.1f}",
            f"{each[BASELINE] / each[name]:.1f}",
        ]
        for name, trials, seconds in times[["trials", "seconds"]].itertuples()
    ]
    fresh = pd.Series(json.loads(whole["fresh_successes"]))
    found = [f"{whole[key]:.2g}" for key in ("first_value", "weight", "best_value")]
    return {
        "sweeps.time": markdown(["Sweep", "Trials", "Seconds", "A trial", "Times as fast"], rows),
        "sweeps.result": markdown(
            [f"Return at the weight {POOR}", "Best weight", "Its return", "Success on fresh seeds"],
            [[*found, measuring.mean_and_interval(fresh, 2)]],
            labels=0,
        ),
    }


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    """From empty caches, so that making the levels and compiling count."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, RL_SHAPING_CACHE=cache),
    ):
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start


def retrain(folder: Path) -> None:
    from experiments.speed import sb3_optuna

    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, (trials, own) in OURS.items():
        out = Path(tempfile.mkdtemp(dir=folder))  # one that continued would take less time
        arguments = [*SWEEP, *own, f"trials={trials}", f"out={out}"]
        seconds = _seconds(measuring.command, "sweep", arguments)
        summary = json.loads((out / "summary.json").read_text())
        row = {
            "trials": trials,
            "seconds": seconds,
            "pruned": summary["trials"]["pruned"],
            "first_value": pd.read_csv(out / "trials.csv")["value"][0],
            "weight": summary["best"]["shaping.weight"],
            "best_value": summary["best_value"],
            "fresh_successes": json.dumps(summary.get("success_rate_by_seed", [])),
        }
        rows.append({"sweep": name} | row)
    config = run_config.resolve(run_config.compose(parse(RUN))).config
    seconds = _seconds(sb3_optuna.tune, config, BASELINE_TRIALS, WORKERS)
    rows.append({"sweep": BASELINE, "trials": BASELINE_TRIALS, "seconds": seconds})
    write_table("sweeps", rows)
