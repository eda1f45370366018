"""What is logged of an episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shaping.contract import Metrics

STEP_LIMIT = 100_000  # in evaluation, for tasks that have none of their own

Episode = dict[str, Any]  # task_return, length, and the task's success and statistics


def describe_episode(task_return: Any, length: Any, info: Mapping[str, Any]) -> Episode:
    """Sum up an episode, given the ``info`` of its last step."""
    episode = {"task_return": task_return, "length": length}
    if "is_success" in info:
        episode["success"] = info["is_success"]
    return episode | dict(info.get("statistics", {}))


def cell_of(info: Mapping[str, Any]) -> Any:
    """Return the agent's column and row on a grid, or -1 for both where the task has none."""
    return info.get("grid_cell", (-1, -1))


def means(episodes: Sequence[Episode]) -> dict[str, float]:
    """Average each measure. Where a task reports success at all, silence means failure."""
    names = dict.fromkeys(name for episode in episodes for name in episode)
    return {
        name: float(np.mean([e.get(name, 0.0) for e in episodes if name in e or name == "success"]))
        for name in names
    }


def episode_metrics(count: int, averages: Mapping[str, Any]) -> Metrics:
    """Name a rollout's ended episodes, and their means, for the log."""
    return {"episodes": count} | {f"episode/{k}": float(v) for k, v in averages.items() if count}
