"""The commands as Python functions, for a notebook or a script.

Each takes its command's settings. Write a dotted key in a dict, as in ``agent={"gamma": 0.9}`` or
``**{"shaping.energy.weight": 0.5}``. Where a command takes ``module:name``, pass the object itself.
"""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
import pandas as pd

from agents.interface import Policy
from experiments.cli.command_line import GROUPS, split
from experiments.commands import ablate as ablations
from experiments.commands import compare as comparisons
from experiments.runs import directories, load_policy, objects
from experiments.search import command as searches
from experiments.search.plan import MAY_CHANGE, Plan
from experiments.sweep import command as sweeps
from experiments.trainer import launch
from experiments.workers.pool import Launcher
from shaping.core.combinators import Sum
from shaping.core.contract import Shaper
from shaping.core.jax_env import JaxEnv
from shaping.utils.errors import ShapingError
from shaping.utils.settings import schema_of

Env: TypeAlias = str | Callable[[], gym.Env[Any, Any]] | JaxEnv
Reward: TypeAlias = str | Shaper | Callable[..., Any] | Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Result:
    """What a call has left in the folder ``path``.

    Attributes:
        summary: Its ``summary.json``.
        metrics: A row for each update of a run, generation of a search, trial of a sweep, term of
            an ablation, or group of a comparison.
        runs: The directories of the seeds that ``policy`` comes from: those of the run, of the
            sweep's winner, of all terms together, or of the best group on the first task.
    """

    path: Path
    summary: dict[str, Any] = dataclasses.field(repr=False)
    metrics: pd.DataFrame = dataclasses.field(repr=False)
    runs: list[Path] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def policy(self) -> Policy:
        """The policy of the first of ``runs``, as ``load_policy`` returns it."""
        if not self.runs:
            raise ShapingError("This sweep kept no policy. Set confirm=1 or more.")
        return load_policy(self.runs[0])


def train(env: Env | None = None, shaping: Reward | None = None, **settings: Any) -> Result:
    """Train an agent, and evaluate it on the unshaped task.

    If ``out`` holds the same run already, it is continued, or returned if it has finished.

    Args:
        env: A preset, an id, a function that makes a new environment, or a ``JaxEnv``.
        shaping: A method's name, a shaper, or a function of one step.
        settings: Those of ``experiments.run``.
    """
    arguments = _arguments({"env": env, "shaping": shaping} | settings)
    if "resume" in arguments:  # its config names the objects, which had only to be passed again
        path = Path(arguments["resume"]).expanduser()
        arguments = {key: arguments[key] for key in arguments if key not in ("env", "shaping")}
    else:
        names = (str(arguments.get(group, "none")) for group in ("env", "shaping"))
        path = Path(arguments.setdefault("out", str(directories.fresh_path("runs", *names))))
        if launch.require_the_same(path := path.expanduser(), arguments):
            arguments = {"resume": str(path)}
    if arguments.keys() != {"resume"} or not directories.RunDirectory(path).read_summary():
        with _script_is_not_run_again():
            if launch.train(arguments):
                raise KeyboardInterrupt
    seeds = _seeds(path)
    tables = [own.read_metrics().assign(seed=seed) for seed, own in seeds.items()]
    return _result(path, pd.concat(tables, ignore_index=True), [own.path for own in seeds.values()])


def search(env: Env | None = None, **settings: Any) -> Result:
    """Search over behaviours, as ``experiments.search`` does. Pass a ``descriptor`` as a function.

    If ``out`` holds the same search already, it is continued up to the budget.
    """
    arguments = _arguments({"env": env} | settings)
    if "resume" in arguments:  # its config names the objects, which had only to be passed again
        path = Path(arguments["resume"])
        arguments = split(arguments, ["env", "descriptor", "view"])[1]
    else:
        fresh = directories.fresh_path("searches", str(arguments.get("env")))
        path = Path(arguments.setdefault("out", str(fresh)))
        changes, fixed = split(arguments, [*schema_of(Launcher), "out"])
        if Plan.new(fixed).is_in(path):
            arguments = {"resume": changes.pop("out")} | changes | split(fixed, MAY_CHANGE)[0]
    with _script_is_not_run_again():
        if searches.search(arguments):
            raise KeyboardInterrupt
    return _result(path := path.expanduser(), directories.RunDirectory(path).read_metrics(), [path])


def sweep(env: Env | None = None, shaping: Reward | None = None, **settings: Any) -> Result:
    """Tune settings, as ``experiments.sweep`` does. A range is text, such as ``"interval(0,1)"``.

    The best settings are in ``summary["best"]``.
    """
    with _script_is_not_run_again():
        path = sweeps.sweep(_arguments({"env": env, "shaping": shaping} | settings))
    result = _result(path, pd.read_csv(path / "trials.csv", encoding="utf-8-sig"), [])
    seeds = _seeds(path / result.summary["run"]) if "run" in result.summary else {}
    return dataclasses.replace(result, runs=[own.path for own in seeds.values()])


def ablate(env: Env | None = None, shaping: Reward | None = None, **settings: Any) -> Result:
    """Train with all terms, with none and without each, as ``experiments.ablate`` does."""
    with _script_is_not_run_again():
        path = ablations.ablate(_arguments({"env": env, "shaping": shaping} | settings))
    summary = directories.RunDirectory(path).read_summary() or {}
    table = pd.DataFrame([{"term": term} | own for term, own in summary["terms"].items()])
    whole = next(arm for arm in summary["arms"] if arm["group"] == ablations.ALL)
    return _result(path, table, [path / run for run in whole["runs"]])


def compare(*runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Result:
    """Compare results or run directories, as ``experiments.compare`` does."""
    path = comparisons.compare({"runs": [Path(run) for run in runs], "out": out})
    tasks = (directories.RunDirectory(path).read_summary() or {})["tasks"]
    table = pd.DataFrame([{"task": task} | row for task, rows in tasks.items() for row in rows])
    best = max(next(iter(tasks.values())), key=lambda row: row["task_return"])
    return _result(path, table.drop(columns="runs"), [*map(Path, best["runs"])])


def _result(path: Path, metrics: pd.DataFrame, runs: list[Path]) -> Result:
    return Result(path, directories.RunDirectory(path).read_summary() or {}, metrics, runs)


def _seeds(path: Path) -> dict[int, directories.RunDirectory]:
    return directories.RunDirectory(path).stored_members()


def _arguments(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return plain data by dotted keys, with a name in the place of each object."""
    arguments: dict[str, Any] = {}
    for name, value in settings.items():
        key = prefix[:-1] if name == "name" and prefix[:-1] in GROUPS else prefix + name
        if isinstance(value, Mapping) and not key.startswith("env."):
            arguments |= _arguments(value, f"{key}.")
        elif key == "env" and value is not None:
            arguments[key] = objects.name_of_env(value)
        elif value is not None or key not in GROUPS:
            arguments[key] = _plain(key, value)
    return arguments


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, Shaper) or callable(value):
        terms = value.members if isinstance(value, Sum) else [getattr(value, "name", "function")]
        return objects.name_of(value, "_".join(terms))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(key, item) for item in value]
    if isinstance(value, Mapping):
        return {name: _plain(key, item) for name, item in value.items()}
    if isinstance(value, int | float | str | os.PathLike | None):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    raise ShapingError(
        f"{key} is a {type(value).__name__}, which a run cannot store. Pass numbers, text or a "
        "function, or use it inside the function that you pass as env."
    )


@contextlib.contextmanager
def _script_is_not_run_again() -> Iterator[None]:
    """A new process imports the main script, unless it seems to have come from no file."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {
        name: main.pop(name) for name in ("__file__", "__spec__") if name in main
    }
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)
