"""A Gymnasium vector environment's ``info``, which holds an array for each key."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv


def keep_exact(env: VectorEnv[Any, Any, Any]) -> None:
    """Stop ``env`` from casting each value to the type that its first environment gave.

    Beside an integer 0, a height of 0.5 would otherwise be 0 before any wrapper saw it.
    """
    vars(env)["_add_info"] = functools.partial(_widen_and_add, env)


def _widen_and_add(env: Any, batch: dict[str, Any], info: dict[str, Any], i: int) -> Any:
    for key, value in info.items():
        if isinstance(array := batch.get(key), np.ndarray) and not array.dtype.hasobject:
            batch[key] = _with_room_for(array, value)
    return type(env)._add_info(env, batch, info, i)


def _with_room_for(array: np.ndarray, value: Any) -> np.ndarray:
    if isinstance(value, int | float | np.generic | np.ndarray):
        new = np.asarray(value)
        if new.shape == array.shape[1:] and new.dtype == array.dtype:
            return array
        if new.shape == array.shape[1:] and {new.dtype.kind, array.dtype.kind} <= set("biuf"):
            return array.astype(np.result_type(array, new), copy=False)
    objects = np.empty(len(array), object)
    for i, row in enumerate(array):
        objects[i] = row
    return objects


def entries_at(infos: Any, i: int, keys: Iterable[str]) -> dict[str, Any]:
    """Return those of ``keys`` that environment ``i`` has, in a batched info or a list of infos."""
    if not isinstance(infos, Mapping):
        return {key: infos[i][key] for key in keys if key in infos[i]}
    entries = {}
    for key in keys:
        if key in infos and (f"_{key}" not in infos or infos[f"_{key}"][i]):
            value = infos[key]
            if isinstance(value, Mapping):
                entries[key] = entries_at(value, i, names_in(value))
            else:
                entries[key] = value[i]
    return entries


def with_rewards(infos: Any, task: np.ndarray, streams: dict[str, np.ndarray]) -> Any:
    """Return ``infos`` with every environment's ``task_reward`` and ``shaping``."""
    if isinstance(infos, Mapping):
        parts = {"task_reward": task, "shaping": _for_all(streams, len(task))}
        return {**infos, **_for_all(parts, len(task))}
    each = [
        {**info, "task_reward": r, "shaping": {}}
        for info, r in zip(infos, task.tolist(), strict=True)
    ]
    for name, stream in streams.items():
        for info, bonus in zip(each, stream.tolist(), strict=True):
            info["shaping"][name] = bonus
    return each


def _for_all(entries: dict[str, Any], size: int) -> dict[str, Any]:
    """Add the masks by which Gymnasium says that every environment has these entries."""
    return entries | {f"_{key}": np.ones(size, bool) for key in entries}


def names_in(batch: Mapping[Any, Any]) -> list[Any]:
    """Return the keys of a batched info, but for those of its masks."""
    masks = {f"_{name}" for name in batch}
    return [name for name in batch if name not in masks]
