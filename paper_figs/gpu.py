"""The GPU benchmark, in pieces of under ten minutes. Only the piece `program` needs no GPU."""

import dataclasses
import json
import time
from collections.abc import Callable
from pathlib import Path

import jax
import pandas as pd

from experiments.plots.tables import markdown
from experiments.speed import agreement, readiness
from experiments.speed.command import configured, speeds
from experiments.speed.suites import SUITES, Entry, wide
from paper_figs import data_files, measuring
from shaping.utils.errors import ShapingError, choose

ANALYSED = 1024, 4096, 16384
TURNS = ["rounds=8", "seconds=1"]
SWEEP = ["env=DoorKey", "shaping=first_visit", "shaping.weight=tag(log,interval(1e-5,10))"]
SWEEP += ["steps=2e5", "trials=32", "at_once=32", "prune=false", "confirm=0"]
MAZE = ["env=MiniGrid-ObstructedMaze-Full-v0", "shaping=auto", "steps=1e9", "seed=1"]
MAZE += ["agent.num_envs=2048", "agent.minibatch_size=8192", "agent.anneal=false"]
MAZE += ["stop_at_success=0.95", "eval_episodes=30"]
MAZE_SECONDS = 540

Measured = dict[str, float]


def _speed(folder: Path) -> Measured:
    if not (path := folder / "speed.csv").exists():
        measuring.command("speed", ["suite=gpu", *TURNS, f"out={path}"])
    each = speeds(pd.read_csv(path))
    return {f"Steps a second, `{name}`": speed for name, speed in each.items()}


def _agreement(folder: Path) -> Measured:
    config = configured(SUITES["gpu"], Entry({"shaping": "first_visit"}))
    return {f"Against the CPU: {name}": x for name, x in agreement.check(config).items()}


def _sweep(folder: Path) -> Measured:
    out, start = folder / f"sweep-{time.time_ns()}", time.perf_counter()  # none may be continued
    measuring.command("sweep", [*SWEEP, f"out={out}"])
    best = json.loads((out / "summary.json").read_text())["best_value"]
    return {"Sweep: seconds": time.perf_counter() - start, "Sweep: best return": best}


def _maze(folder: Path) -> Measured:
    measuring.train(folder / "maze", MAZE, MAZE_SECONDS)
    summary = json.loads((folder / "maze" / "summary.json").read_text())
    names = "success_rate", "task_return", "steps"
    return {f"ObstructedMaze-Full: {name.replace('_', ' ')}": summary[name] for name in names}


ON_A_GPU: dict[str, Callable[[Path], Measured]] = {
    "speed": _speed,
    "agreement": _agreement,
    "sweep": _sweep,
    "maze": _maze,
}


@dataclasses.dataclass(frozen=True)
class Part:
    pieces: tuple[str, ...] = ("program", *ON_A_GPU)


def tables() -> dict[str, str]:
    program = data_files.read_table("gpu_program")
    header = [
        "Environments",
        "Waits for the host",
        "Serial steps",
        "State",
        "Results",
        "Temporaries",
    ]
    rows = [
        [*(f"{count:,}" for count in row[:3]), *(f"{size:,.0f} MB" for size in row[3:])]
        for row in program.itertuples(index=False)
    ]
    found = []
    if (data_files.DATA / "gpu.csv").exists():
        found = [*data_files.read_table("gpu").itertuples()]
    measured = [
        [f"`{row.piece}`", row.measure, row.device, f"{row.value:,.{0 if row.value > 99 else 4}f}"]
        for row in found
    ]
    missing = [piece for piece in ON_A_GPU if piece not in {row.piece for row in found}]
    measured += [[f"`{piece}`", "", "", "unmeasured"] for piece in missing]
    return {
        "gpu.program": markdown(header, rows),
        "gpu.results": markdown(["Piece", "Measure", "Device", "Result"], measured, labels=3),
    }


def retrain(folder: Path, part: Part) -> None:
    pieces = [choose("piece", piece, Part.pieces) for piece in part.pieces]
    if jax.default_backend() == "cpu" and (needy := [p for p in pieces if p in ON_A_GPU]):
        raise ShapingError(
            f'JAX found no GPU for {needy[0]}. If the machine has one, run: pip install ".[cuda]". '
            "Otherwise add pieces=[program], which needs none."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for piece in pieces:
        if piece == "program":
            data_files.write_table("gpu_program", [*map(_analysis, ANALYSED)])
        elif not (done := folder / f"{piece}.done").exists():
            names = {"piece": piece, "device": jax.devices()[0].device_kind}
            measured = ON_A_GPU[piece](folder).items()
            rows = [names | {"measure": name, "value": value} for name, value in measured]
            data_files.write_table("gpu", rows, ["piece"])
            done.touch()


def _analysis(envs: int) -> Measured:
    traced = readiness.trace(configured(SUITES["gpu"], wide(envs)))
    counts = {"waits": len(readiness.waits(traced)), "serial": sum(readiness.serial_steps(traced))}
    return {"environments": envs} | counts | readiness.megabytes(traced)
