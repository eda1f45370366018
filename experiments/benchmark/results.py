"""``results.csv``: a row for each finished run, identified by its arguments and its seed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.benchmark.suites import Task
from experiments.runs.directories import RunDirectory
from shaping.judges import caption_files
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.files import check_format

FORMAT = 1
SOLVED, FEWEST_EPISODES = 0.9, 20  # this many episodes in a row must average this score
KEY = ["arguments", "seed"]
_NUMBERS = ["format", "seed", "steps", "task_return", "success_rate", "steps_to_solve"]
_NEEDED = ["format", "seed", "steps", "task_return", "arguments"]
COLUMNS = ["task", "method", *_NUMBERS, "arguments"]


def identity(arguments: Mapping[str, Any]) -> str:
    """Serialize a run's arguments, except for its seeds, in one way: 2e6 is 2000000."""
    kept = {"shaping": "none"} | {k: v for k, v in arguments.items() if k not in ("seed", "seeds")}
    whole = {k: int(v) for k, v in kept.items() if isinstance(v, float) and v.is_integer()}
    return json.dumps(kept | whole, sort_keys=True)


def score(task: Task, values: Any) -> Any:
    return (values - task.low) / (task.high - task.low)


def steps_to_solve(task: Task, metrics: pd.DataFrame, num_envs: int) -> float | None:
    """Return the step at which the latest training episodes first solve the task.

    Successes may end long before the time limit ends any failure, so a few prove nothing.
    """
    measure = f"episode/{task.measure.removesuffix('_rate')}"
    if not task.solvable or measure not in metrics:
        return None
    episodes = metrics.set_index("step")[measure].repeat(metrics["episodes"].astype(int))
    means = episodes.rolling(max(FEWEST_EPISODES, 2 * num_envs)).mean()
    return next(iter(means.index[score(task, means) >= SOLVED]), None)


def of_run(task: Task, path: Path) -> dict[str, Any]:
    """Return the measures of the finished run at ``path``."""
    summary = RunDirectory(path).read_summary() or {}
    row = {key: summary[key] for key in ("steps", "task_return", "success_rate")}
    if "solved" in summary:
        return row | {"steps_to_solve": summary["steps"] if summary["solved"] else None}
    num_envs = RunDirectory(path).read_config()["agent"]["num_envs"]
    steps = steps_to_solve(task, pd.read_csv(path / "metrics.csv"), num_envs)
    return row | {"steps_to_solve": steps}


def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Keep the last row of each run."""
    rows = [row | {"format": FORMAT} for row in rows]
    return pd.DataFrame(rows, columns=COLUMNS).drop_duplicates(KEY, keep="last")


def write(path: Path, results: pd.DataFrame) -> None:
    rows = ([_cell(value) for value in row] for row in results.to_numpy(object))
    caption_files.write(path, list(results), rows)


def _cell(value: Any) -> Any:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.9g}")
    return value


def read(path: Path) -> list[dict[str, Any]]:
    try:
        stored = pd.read_csv(path, encoding="utf-8-sig").dropna(how="all")
        if (empty := stored[_NEEDED].isna().any(axis=1)).any():
            raise ValueError(f"line {empty.idxmax() + 2} lacks one of {', '.join(_NEEDED)}")
        check_format(path, max(stored["format"].astype(int), default=FORMAT), FORMAT)
        stored = stored[COLUMNS].astype(dict.fromkeys(_NUMBERS, float) | {"seed": int})
    except ShapingError:
        raise
    except (KeyError, ValueError) as error:
        raise ShapingError(
            f"{path} is not a benchmark's results.csv ({first_line(error)}). It needs the original "
            "columns, commas between them, points in its numbers, and UTF-8."
        ) from None
    return stored.to_dict("records")
