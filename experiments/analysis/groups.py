"""Finding finished runs, and sorting them by their task and by the settings that differ."""

import dataclasses
import functools
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.cli.command_line import GROUPS, flatten
from experiments.runs import edits
from experiments.runs.directories import RunDirectory
from experiments.runs.reached_code import digest
from shaping.guards.catalog import GUARDS
from shaping.utils.errors import ShapingError

# These change how a run is kept or computed, or which sample it is, but not the method.
_IGNORED = (
    *("seed", "seeds", "eval_episodes", "checkpoint_seconds", "snapshots", "tracker"),
    *("workers", "cache"),
)
_OF_THE_AGENTS_VIEW = ("env.encoding", "env.view", "env.levels")
_LONG_NUMBER = re.compile(r"(?<==)-?\d+\.\d{10,}(e-\d+)?(?= |$)")  # as a sweep draws them


@dataclasses.dataclass(frozen=True)
class Run:
    """One finished seed."""

    path: Path
    config: dict[str, Any]
    summary: dict[str, Any]

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        return RunDirectory(self.path).read_metrics()

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """Its settings by dotted key. A digest of the user's code counts as one."""
        flat = flatten(self.config | {"shaping": _without_defaults(self.config["shaping"])})
        kept = {
            key.removesuffix(".name") if key[:-5] in GROUPS else key: _text(value)
            for key, value in flat.items()
            if not isinstance(value, dict) and not _is_ignored(key)
        }
        for key, code in edits.recorded(self.path).items():
            where = "env.code_version" if key == edits.ENV else f"{key}.code_version"
            kept[where.replace(".name.", ".")] = digest(json.dumps(code).encode())[:6]
        return kept

    @property
    def task(self) -> dict[str, str]:
        own = (key for key in self.settings if key.partition(".")[0] == "env")
        return {key: self.settings[key] for key in own if key not in _OF_THE_AGENTS_VIEW}

    @property
    def method(self) -> dict[str, str]:
        return {key: value for key, value in self.settings.items() if key not in self.task}


Groups = dict[str, list[Run]]  # by label, the baseline first


def finished(paths: Iterable[Path]) -> list[Run]:
    """Return each finished seed at or below ``paths``, once."""
    runs: dict[Path, Run] = {}
    for path in map(Path.expanduser, paths):
        if not (found := list(_directories(path))):
            raise ShapingError(f"{path} holds no run. Name a run directory, or a folder of them.")
        for directory in found:
            if directory.policies_file.exists():
                raise ShapingError(f"{directory.path} is a search. Name only training runs.")
            if summary := directory.read_summary():
                run = Run(directory.path, directory.read_config(), summary)
                runs.setdefault(directory.path.resolve(), run)
            else:
                warnings.warn(f"{directory.path} has not finished, and is left out.")
    if not runs:
        raise ShapingError("None of these runs has finished. Resume them first.")
    return list(runs.values())


def by_task(runs: Sequence[Run]) -> dict[str, Groups]:
    """Group runs by task, and then by method. Unshaped runs are the baseline, or else the first."""
    tasks = {}
    for task, own in _labelled(runs, "task", ["env"]).items():
        own = sorted(own, key=lambda run: run.settings["shaping"] != "none")
        groups = _labelled(own, "method", ["shaping", "agent"])
        tasks[task] = {label: _distinct_seeds(seeds) for label, seeds in groups.items()}
    return tasks


def _directories(path: Path) -> Iterator[RunDirectory]:
    directory = RunDirectory(path)
    if not directory.config_file.is_file():
        inside = sorted(path.iterdir()) if path.is_dir() else []
        for folder in (each for each in inside if not each.is_symlink()):
            yield from _directories(folder)
    else:
        yield from directory.stored_members().values()


def _labelled(runs: Sequence[Run], part: str, names: list[str]) -> Groups:
    """Label each group by the settings in which it differs from another that has them.

    A method's own settings are compared only among its runs, since its name sets it apart already.
    """
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(json.dumps(getattr(run, part), sort_keys=True), []).append(run)
    each = [getattr(own[0], part) for own in groups.values()]

    def differs(own: dict[str, str], key: str) -> bool:
        group = key.partition(".")[0] if "." in key else ""
        group = "shaping" if key.startswith("agent.heads.") else group  # a method brings its own
        peers = (other for other in each if group not in names or other[group] == own[group])
        return any(other.get(key) != own[key] for other in peers)

    def label(own: dict[str, str]) -> str:
        rest = (f"{key}={own[key]}" for key in own if key != names[0] and differs(own, key))
        return " ".join([own[names[0]], *rest])

    exact = [*map(label, each)]
    short = [_LONG_NUMBER.sub(lambda number: f"{float(number[0]):.3g}", text) for text in exact]
    return dict(
        zip(short if len(set(short)) == len(exact) else exact, groups.values(), strict=True)
    )


def _distinct_seeds(runs: list[Run]) -> list[Run]:
    """A repeated seed is no new evidence, and would narrow the intervals."""
    by_seed: dict[int, Run] = {}
    for run in runs:
        if (first := by_seed.setdefault(run.config["seed"], run)) is not run:
            warnings.warn(f"{run.path} repeats {first.path}, seed and all, and is left out.")
    return [by_seed[seed] for seed in sorted(by_seed)]


def _without_defaults(method: dict[str, Any]) -> dict[str, Any]:
    """Reduce each guard to the settings that were changed, or to true."""
    kept = {}
    for key, value in method.items():
        if isinstance(value, dict):
            changed = {k: v for k, v in value.items() if v != getattr(GUARDS.get(key), k, ...)}
            value = _without_defaults(changed) or (key in GUARDS or {})
        kept[key] = value
    return kept


def _is_ignored(key: str) -> bool:
    return not key.startswith("env.") and key.rpartition(".")[2] in _IGNORED


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
