"""What is logged of an episode."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from shaping.core.contract import Metrics

STEP_LIMIT = 200_000  # an episode that is longer, in a task that states no limit, counts as endless
_OURS = ("task_return", "length", "success", "success_rate")

Episode = dict[str, Any]  # task_return, length, and the task's success and statistics


def describe_episode(task_return: Any, length: Any, info: Mapping[str, Any]) -> Episode:
    """Sum up an episode, given the ``info`` of its last step, on the host or in compiled code."""
    episode = {"task_return": task_return, "length": length}
    given = info.get("statistics")
    statistics = dict(given) if isinstance(given, Mapping) else {}
    success = _number(info.get("is_success", info.get("success")))
    if success is None:
        success = _number(statistics.pop("success", None))
    if success is not None:
        episode["success"] = success
    for key, value in statistics.items():
        if (number := _number(value)) is not None:
            name = str(key).encode(errors="backslashreplace").decode().replace("\0", r"\0")
            episode[f"statistics/{name}" if name in _OURS else name] = number
    return episode


def cell_of(info: Mapping[str, Any]) -> Any:
    """Return the agent's column and row on a grid, or -1 for both where the task has none."""
    return info.get("grid_cell", (-1, -1))


def means(episodes: Sequence[Episode]) -> dict[str, float]:
    """Average each measure. Where a task reports success at all, silence means failure."""
    averages = {}
    for name in dict.fromkeys(name for episode in episodes for name in episode):
        values = [e.get(name, 0.0) for e in episodes if name in e or name == "success"]
        averages[name] = float(np.mean(values))
    return averages


def episode_metrics(count: int, averages: Mapping[str, Any]) -> Metrics:
    """Name a rollout's ended episodes, and their means, for the log."""
    return {"episodes": count} | {f"episode/{k}": float(v) for k, v in averages.items() if count}


def _number(value: Any) -> Any:
    """Return one finite number, or None for anything else. A traced one is checked when logged."""
    if isinstance(value, jax.core.Tracer):
        return value.reshape(()) if value.size == 1 else None
    try:
        value = value.item() if hasattr(value, "item") else value
        return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None
    except (ValueError, TypeError, OverflowError, RuntimeError):  # several numbers, or a huge one
        return None
