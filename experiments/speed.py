"""Compare training speeds on NetHack: our PPO, our PPO with ONI, and stable-baselines3's PPO.

    python -m experiments.speed rounds=12 steps=8192 out=speed.csv

All get the same environment, network and PPO settings, and ONI an empty label cache. Each has a
process of its own. They take short turns of steps=N, so that a machine's moods reach them all,
and between its turns each is suspended, with its judge. contenders=[unshaped,sb3_subprocesses]
picks others.
"""

import contextlib
import dataclasses
import functools
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from experiments import run_config
from experiments.command_line import run_command
from experiments.training import prefer_low_latency, progress_bar
from shaping.errors import ShapingError, choose, require_extra
from shaping.settings import Size, build

RATIOS = [("unshaped", "sb3"), ("unshaped", "sb3_subprocesses"), ("oni", "unshaped")]

Iterate = Callable[[], object]  # collects one rollout and learns from it


def _plan(**arguments: str) -> run_config.Run:
    return run_config.resolve(run_config.compose({"env": "NetHack", **arguments}))


@contextlib.contextmanager
def _ours(method: str) -> Iterator[Iterate]:
    prefer_low_latency()
    with tempfile.TemporaryDirectory() as folder:
        cache = {"shaping.cache": f"{folder}/labels.sqlite"} if method == "oni" else {}
        plan = _plan(shaping=method, **cache)
        with contextlib.closing(plan.start_agent()) as agent:
            yield lambda: agent.iterate(2**40)


@contextlib.contextmanager
def _sb3(subprocesses: bool) -> Iterator[Iterate]:
    from experiments.sb3_baseline import equivalent_ppo

    plan = _plan()
    model = equivalent_ppo(plan.task, plan.agent_settings, subprocesses)
    with contextlib.closing(model.env):
        yield lambda: model.learn(plan.agent_settings.batch_size, reset_num_timesteps=False)


CONTENDERS = {
    "unshaped": functools.partial(_ours, "none"),
    "oni": functools.partial(_ours, "oni"),
    "sb3": functools.partial(_sb3, False),
    "sb3_subprocesses": functools.partial(_sb3, True),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    rounds: Size = 12
    steps: Size = 8192
    contenders: tuple[str, ...] = ("unshaped", "oni", "sb3")
    out: Path | None = None


class Contender:
    """A trainer in a process of its own, which runs only during ``turn``."""

    def __init__(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(name, theirs))
        self._process.start()
        theirs.close()
        self._suspended: list[psutil.Process] = []

    def turn(self, rollouts: int) -> float:
        """Train, and return the seconds that it took."""
        self._resume()
        self._pipe.send(rollouts)
        seconds: float = self._pipe.recv()
        process = psutil.Process(self._process.pid)
        self._suspended = [process, *process.children(recursive=True)]
        for member in self._suspended:
            member.suspend()
        return seconds

    def close(self) -> None:
        self._resume()
        self._pipe.close()
        self._process.join()

    def _resume(self) -> None:
        while self._suspended:
            self._suspended.pop().resume()


def _serve(name: str, pipe: Connection) -> None:
    with CONTENDERS[name]() as iterate, contextlib.suppress(EOFError):
        while rollouts := pipe.recv():
            start = time.perf_counter()
            for _ in range(rollouts):
                iterate()
            pipe.send(time.perf_counter() - start)


def measure(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    names = [choose("contender", name, CONTENDERS) for name in settings.contenders]
    require_extra("all", "nle", "stable_baselines3", "transformers")
    if settings.out and settings.out.exists():
        raise ShapingError(f"{settings.out} exists. Choose another out=.")
    batch = _plan().agent_settings.batch_size
    rollouts = -(-settings.steps // batch)
    seconds = pd.DataFrame(columns=names, dtype=float).rename_axis("round")
    with contextlib.ExitStack() as stack:
        contenders = {n: stack.enter_context(contextlib.closing(Contender(n))) for n in names}
        for contender in contenders.values():
            contender.turn(3)  # compiles
        bar = stack.enter_context(progress_bar("measure", settings.rounds, "round"))
        for turn in range(1, settings.rounds + 1):
            for name, contender in contenders.items():
                seconds.loc[turn, name] = contender.turn(rollouts)
            bar.update()
    for name in names:
        print(f"{name:<17}{rollouts * batch / seconds[name].mean():8,.0f} steps a second")
    for one, other in RATIOS:
        if one in names and other in names:
            low, high = (seconds[other] / seconds[one]).quantile([0.25, 0.75])
            ratio = seconds[other].sum() / seconds[one].sum()
            print(f"{one} / {other}: {ratio:.2f} (quartiles of the rounds: {low:.2f}, {high:.2f})")
    if settings.out:
        (rollouts * batch / seconds).round().astype(int).to_csv(settings.out)
    return 0


def main(argv: list[str] | None = None) -> int:
    return run_command(measure, __doc__, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
