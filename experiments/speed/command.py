"""What ``experiments.speed`` does."""

import contextlib
import dataclasses
import importlib.util
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import pandas as pd
import psutil

from experiments.cli import jax_setup
from experiments.runs import directories, run_config
from experiments.speed import agreement
from experiments.speed.suites import SUITES, Entry, Suite
from experiments.speed.timed_trainer import TimedTrainer
from experiments.trainer import pretraining
from shaping.utils.errors import ShapingError, choose
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Positive, Size, build

_INSTALL = {
    "cv2": "opencv-python-headless",
    "rllte": "--no-deps rllte-core==1.0.1 termcolor pynvml==11.5.0",
    "envpool": "envpool==1.2.7  # on Python 3.12 or later",
}


@dataclasses.dataclass(frozen=True)
class Settings:
    suite: str = "minigrid"
    rounds: Size = 12
    seconds: Positive = 2.0
    contenders: tuple[str, ...] = ()
    cores: Size | None = None
    out: Path | None = None


def measure(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    name = choose("suite", settings.suite, SUITES)
    suite, entries = SUITES[name], _entries(SUITES[name], settings.contenders)
    out = settings.out and directories.new_file(settings.out)
    with _on_cores(settings.cores or suite.cores), tempfile.TemporaryDirectory() as folder:
        turns = _race(suite, entries, settings, Path(folder))
        print(
            f"On {jax_setup.describe_devices()}, with {len(jax_setup.usable_cores())} CPU core(s):"
        )
    print(report(turns, suite))
    if out:
        turns.to_csv(out, index=False, float_format="%.3f")
    if name == "gpu":
        _check_against_cpu(suite)
    return 0


def report(turns: pd.DataFrame, suite: Suite) -> str:
    table = turns.groupby("contender", sort=False).max().drop(columns=["round", "steps", "seconds"])
    table.insert(0, "steps_per_second", speeds(turns).round().astype(int))
    lines = [table.rename_axis(None).to_string(float_format="{:.1f}".format, na_rep="")]
    for (one, other), (ratio, low, high) in ratios(turns, suite).items():
        lines += [f"{one} / {other}: {ratio:.2f} (quartiles of rounds: {low:.2f}, {high:.2f})"]
    return "\n".join(lines)


def speeds(turns: pd.DataFrame) -> pd.Series:
    each = turns.groupby("contender", sort=False)
    return each["steps"].sum() / each["seconds"].sum()


def ratios(turns: pd.DataFrame, suite: Suite) -> dict[tuple[str, str], tuple[float, ...]]:
    """Return each ratio of total speeds, and the quartiles of that ratio over the rounds."""
    speed, rounds = speeds(turns), turns.assign(speed=turns["steps"] / turns["seconds"])
    rounds = rounds.pivot(index="round", columns="contender", values="speed")
    return {
        (one, other): (
            speed[one] / speed[other],
            *(rounds[one] / rounds[other]).quantile([0.25, 0.75]),
        )
        for one, other in suite.ratios
        if one in speed and other in speed
    }


def _entries(suite: Suite, chosen: tuple[str, ...]) -> dict[str, Entry]:
    entries = {}
    for name in [choose("contender", name, suite.entries) for name in chosen] or suite.entries:
        missing = [m for m in suite.entries[name].needs if not importlib.util.find_spec(m)]
        if missing:
            print(
                f"Leaving out {name}. It needs: pip install {_INSTALL.get(missing[0], missing[0])}"
            )
        else:
            entries[name] = suite.entries[name]
    if not entries:
        raise ShapingError("No contender can run. Install what is named above.")
    return entries


def _race(
    suite: Suite, entries: Mapping[str, Entry], settings: Settings, folder: Path
) -> pd.DataFrame:
    """Return a row for each turn. A compiled trainer is launched twice, to time its cache."""
    contenders, launches, rows = {}, {}, []
    with contextlib.ExitStack() as stack:
        for name, entry in progress_bar("launch", len(entries), "contender", entries.items()):
            config = configured(suite, entry, folder / f"{name}.sqlite")
            if config.settings.compiled and config.task.compiled:
                config.task.compiled.make()  # generates the levels, which no launch should wait for
            pretraining.with_models(config)  # nor for this
            launch = config.config, entry.builder, folder / name
            contender = TimedTrainer(*launch)
            launches[name] = {"first_launch_s": contender.start_seconds}
            if config.settings.compiled and not entry.builder:
                contender.close()
                contender = TimedTrainer(*launch)
                launches[name]["second_launch_s"] = contender.start_seconds
            contenders[name] = stack.enter_context(contextlib.closing(contender))
            contender.turn(0)
        for turn in progress_bar("measure", settings.rounds, "round", range(settings.rounds)):
            for name, contender in contenders.items():
                measured = contender.turn(settings.seconds) | launches[name]
                rows.append({"round": turn + 1, "contender": name} | measured)
    return pd.DataFrame(rows)


def configured(suite: Suite, entry: Entry, labels: Path | None = None) -> run_config.ResolvedConfig:
    arguments = {**suite.arguments, **entry.arguments}
    if arguments.get("shaping") == "oni":
        arguments["shaping.cache"] = str(labels)
    return run_config.resolve(run_config.compose(arguments))


def _check_against_cpu(suite: Suite) -> None:
    if jax.default_backend() == "cpu":
        print('JAX found no GPU, so these are the CPU\'s figures. Run: pip install ".[cuda]"')
        return
    agreement.check(configured(suite, Entry({"shaping": "first_visit"})))


@contextlib.contextmanager
def _on_cores(count: int | None) -> Iterator[None]:
    """Confine this process, and those that it starts, where the system can (macOS cannot)."""
    process = psutil.Process()
    if not count or not hasattr(process, "cpu_affinity"):
        yield
        return
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:count])
    try:
        yield
    finally:
        process.cpu_affinity(allowed)
