"""ONI from one sentence, and the example progress function, each against unshaped PPO."""

import dataclasses
from pathlib import Path

from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import choose

EXAMPLE = Path(__file__).parents[1] / "docs" / "examples" / "key_corridor_progress.py"
# For each task: what both arms share, and the shaped arm's method and settings.
TASKS = {
    "DoorKey-8x8": (["env=DoorKey", "steps=2e5", "seeds=5"], "oni", ["shaping.synchronous=true"]),
    "KeyCorridorS3R3": (
        ["env=KeyCorridor", "steps=2e6", "stop_at_success=0.95", "seeds=3"],
        "progress_counts",
        [f"shaping.code={EXAMPLE}", "shaping.weight=0.1"],
    ),
}


@dataclasses.dataclass(frozen=True)
class Part:
    tasks: tuple[str, ...] = tuple(TASKS)


def tables() -> dict[str, str]:
    results, tables = read_table("grid_rewards"), {}
    for task, (_, method, _) in TASKS.items():
        runs = results[results["task"] == task]
        arms = {f"`{name}`": runs[runs["method"] == name] for name in (method, "none")}
        digits = {"steps": 0, "success_rate": 2, "task_return": 2}
        tables[f"grid_rewards.{method}"] = measuring.by_seeds(task, arms, digits)
    return tables


def retrain(folder: Path, part: Part) -> None:
    for task in [choose("task", task, TASKS) for task in part.tasks]:
        common, method, own = TASKS[task]
        for name, more in {method: own, "none": []}.items():
            run = [*common, "seed=1", "eval_episodes=50", f"shaping={name}", *more]
            measuring.train(folder / task / name, run)
    kept = ("steps", "eval_episodes", "success_rate", "task_return")
    rows = [run.row(*kept) for run in measuring.finished(folder, "task", "method")]
    write_table("grid_rewards", rows, ["task", "method", "seed"])
