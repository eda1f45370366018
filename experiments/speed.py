"""Compare training speeds on NetHack: our PPO, our PPO with ONI, and stable-baselines3's PPO.

    python -m experiments.speed steps=6e4 rounds=3 out=speed.csv

All get the same environment, network and PPO settings. They take turns, each in a new process,
so that a machine's moods reach them all. ONI starts each round from an empty label cache.
"""

import concurrent.futures
import contextlib
import dataclasses
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from experiments import run_config
from experiments.command_line import run_command
from experiments.training import Clock, prefer_low_latency
from shaping.errors import ShapingError, choose, require_extra
from shaping.settings import Size, build

WARM_UP = 2  # rollouts that are not timed


def time_ours(arguments: dict[str, Any], steps: int) -> Clock:
    prefer_low_latency()
    plan = run_config.resolve(run_config.compose({"env": "NetHack", **arguments}))
    with contextlib.closing(plan.start_agent()) as agent:
        for _ in range(WARM_UP):
            agent.iterate(plan.settings.steps)
        first, start = agent.steps, time.perf_counter()
        while agent.steps - first < steps:
            agent.iterate(plan.settings.steps)
        return Clock(agent.steps - first, time.perf_counter() - start)


def unshaped(steps: int) -> Clock:
    return time_ours({}, steps)


def oni(steps: int) -> Clock:
    with tempfile.TemporaryDirectory() as folder:
        return time_ours({"shaping": "oni", "shaping.cache": f"{folder}/labels.sqlite"}, steps)


def sb3(steps: int, subprocesses: bool = False) -> Clock:
    from experiments.sb3_baseline import equivalent_ppo

    plan = run_config.resolve(run_config.compose({"env": "NetHack"}))
    model = equivalent_ppo(plan.task, plan.agent_settings, subprocesses)
    with contextlib.closing(model.env):
        model.learn(WARM_UP * plan.agent_settings.batch_size)
        first, start = model.num_timesteps, time.perf_counter()
        model.learn(steps, reset_num_timesteps=False)
        return Clock(model.num_timesteps - first, time.perf_counter() - start)


def sb3_subprocesses(steps: int) -> Clock:
    return sb3(steps, subprocesses=True)


CONTENDERS: dict[str, Callable[[int], Clock]] = {
    contender.__name__: contender for contender in (unshaped, oni, sb3, sb3_subprocesses)
}


@dataclasses.dataclass(frozen=True)
class Settings:
    steps: Size = 60_000
    rounds: Size = 3
    contenders: tuple[str, ...] = ("unshaped", "oni", "sb3")
    out: Path | None = None


def measure(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    names = [choose("contender", name, CONTENDERS) for name in settings.contenders]
    require_extra("all", "nle", "stable_baselines3", "transformers")
    if settings.out and settings.out.exists():
        raise ShapingError(f"{settings.out} exists. Choose another out=.")
    speeds = pd.DataFrame(columns=names, dtype=float).rename_axis("round")
    spawn = multiprocessing.get_context("spawn")
    for turn in range(1, settings.rounds + 1):
        for name in names:
            with concurrent.futures.ProcessPoolExecutor(1, spawn) as process:
                clock = process.submit(CONTENDERS[name], settings.steps).result()
            speeds.loc[turn, name] = clock.steps_per_second
            print(f"round {turn}  {name:<17}{clock.steps_per_second:8,.0f} steps a second")
    for ours, other in [("unshaped", "sb3"), ("unshaped", "sb3_subprocesses"), ("oni", "unshaped")]:
        if ours in names and other in names:
            ratio = speeds[ours] / speeds[other]
            print(
                f"{ours} / {other}: {ratio.median():.2f} ({ratio.min():.2f} to {ratio.max():.2f})"
            )
    if settings.out:
        speeds.round().to_csv(settings.out)
    return 0


def main(argv: list[str] | None = None) -> int:
    return run_command(measure, __doc__, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
