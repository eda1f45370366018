"""Policy snapshots (Groth et al., 2021): how much each explores, and starting a run from one.

A curious agent learns useful behaviour and then tires of it, so its last policy may be poor.
"""

import statistics
from pathlib import Path
from typing import Any

import jax
import numpy as np

from agents.interface import Policy
from envs.task import Task
from experiments.runs import agent_config, directories
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import evaluation
from shaping.core.features import Feature
from shaping.memory.hashing import digest
from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar

EPISODES = 10

Walk = list[tuple[bytes, np.ndarray]]  # each place's exact part, and its floats


def report(
    plan: ResolvedConfig, seed: int, directory: directories.RunDirectory
) -> list[dict[str, Any]]:
    """Play each snapshot on the same episodes, and describe it."""
    files, rows, walks = directory.snapshot_files(), [], []
    seeds = evaluation.evaluation_seeds(seed, min(EPISODES, plan.config["eval_episodes"]))
    for path in progress_bar(f"play snapshots of seed {seed}", len(files), "snapshot", files):
        archive = archives.load(path)
        policy = agent_config.load_policy(plan.agent_settings, plan.task, archive)
        task_return, own = _play(plan.task, policy, seeds)
        name = path.relative_to(directory.path).as_posix()
        rows.append({"file": name, "steps": archive.document["steps"], "task_return": task_return})
        walks.append(own)
    return [row | {"coverage": c} for row, c in zip(rows, coverages(walks), strict=True)]


def coverages(snapshots: list[list[Walk]]) -> list[float]:
    """Return each snapshot's mean number of distinct places in an episode.

    Floats never repeat, so they are rounded to half their standard deviation over all snapshots.
    """
    spread = np.std([x for walks in snapshots for walk in walks for _, x in walk], axis=0)

    def distinct(walk: Walk) -> int:
        return len({(key, *np.round(2 * x / (spread + 1e-12))) for key, x in walk})

    return [statistics.fmean(map(distinct, walks)) for walks in snapshots]


def _play(task: Task, policy: Policy, seeds: list[int]) -> tuple[float, list[Walk]]:
    """Return the mean task return, and each episode's count keys or else observations."""
    walks: dict[int, Walk] = {seed: [] for seed in seeds}

    def watch(seed: int, obs: Any, info: Any) -> None:
        if "key" in task.shaper_defaults:
            exact, floats = Feature(task.shaper_defaults["key"], digest).read(obs, info), []
        else:
            parts = [np.ravel(part) for part in jax.tree.leaves(obs)]
            exact = digest([part for part in parts if part.dtype.kind != "f"])
            floats = [part for part in parts if part.dtype.kind == "f"]
        walks[seed].append((exact.tobytes(), np.concatenate([[], *floats])))

    episodes = evaluation.play(task, policy, seeds, watch)
    return statistics.fmean(e["task_return"] for e in episodes), list(walks.values())


def start_file(path: Path) -> Path:
    """Return the file that ``start=path`` means: of a run, its snapshot of the widest coverage."""
    path = path.expanduser().absolute()
    if path.is_file():
        return path
    directory = directories.RunDirectory(path)
    directory.read_single_config()
    if not (rows := (directory.read_summary() or {}).get("snapshots")):
        raise ShapingError(
            f"{path} is no finished run with snapshots. Train one with snapshots=10, or set "
            "start= to one file in a run's snapshots or checkpoints."
        )
    return path / str(max(rows, key=lambda row: row["coverage"])["file"])
