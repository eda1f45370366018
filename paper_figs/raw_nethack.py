"""The time and memory that each bonus takes on all of NLE's raw observation."""

import dataclasses
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym

import shaping
from experiments.plots.tables import markdown
from experiments.speed.worker import peak_memory
from paper_figs.data_files import read_table, write_table
from shaping.methods.exploration.catalog import SCALES
from shaping.utils.errors import choose, require_extra

BONUSES = ("auto", *(bonus.name for bonus in SCALES))
STEPS = 1000


@dataclasses.dataclass(frozen=True)
class Part:
    methods: tuple[str, ...] = BONUSES


def tables() -> dict[str, str]:
    runs = read_table("raw_nethack").itertuples()
    rows = [[f"`{run.method}`", f"{run.seconds:.0f}", f"{run.peak_mb:,.0f} MB"] for run in runs]
    return {"raw_nethack": markdown(["Bonus", "Seconds", "Peak memory"], rows)}


def retrain(folder: Path, part: Part) -> None:
    require_extra("nethack", "nle")
    methods = [choose("method", method, BONUSES) for method in part.methods]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as new:
        for row in new.map(_play, methods):
            write_table("raw_nethack", [row], ["method"])


def _play(method: str) -> dict[str, Any]:
    start = time.perf_counter()
    with shaping.wrap(gym.make("nle:NetHackScout-v0"), method) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(STEPS):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
    return {"method": method, "seconds": time.perf_counter() - start} | peak_memory()
