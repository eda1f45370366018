"""Policy snapshots (Groth et al., 2021): how much each explores, and starting a run from one.

A curious agent learns useful behaviour and then tires of it, so its last policy may be poor.
"""

import statistics
from pathlib import Path
from typing import Any

from agents.interface import Policy
from envs.task import Task
from experiments import agent_config, evaluation, runs
from experiments.run_config import Run
from experiments.training import progress_bar
from shaping import storage
from shaping.errors import ShapingError
from shaping.features import Feature
from shaping.hashing import digest
from shaping.intrinsic.counts import whole_observation

EPISODES = 10


def report(plan: Run, seed: int, directory: runs.RunDirectory) -> list[dict[str, Any]]:
    """Play each snapshot on the same episodes, and describe it."""
    files, rows = directory.snapshot_files(), []
    seeds = evaluation.evaluation_seeds(seed, min(EPISODES, plan.config["eval_episodes"]))
    for path in progress_bar(f"play snapshots of seed {seed}", len(files), "snapshot", files):
        archive = storage.load(path)
        policy = agent_config.load_policy(plan.agent_settings, plan.task, archive)
        where = {"file": path.relative_to(directory.path).as_posix()}
        rows.append(
            where | {"steps": archive.document["steps"]} | coverage(plan.task, policy, seeds)
        )
    return rows


def coverage(task: Task, policy: Policy, seeds: list[int]) -> dict[str, float]:
    """Return the means of an episode's distinct count keys and of its task return."""
    key = Feature(task.offers.get("key", whole_observation), digest)

    seen: dict[int, set[bytes]] = {seed: set() for seed in seeds}

    def watch(seed: int, obs: Any, info: Any) -> None:
        seen[seed].add(key.read(obs, info).tobytes())

    episodes = list(evaluation.play(task, policy, seeds, watch))
    return {
        "coverage": statistics.fmean(map(len, seen.values())),
        "task_return": statistics.fmean(episode["task_return"] for episode in episodes),
    }


def start_file(path: Path) -> Path:
    """Return the file that ``start=path`` means: of a run, its snapshot of the widest coverage."""
    path = path.expanduser().absolute()
    if path.is_file():
        return path
    directory = runs.RunDirectory(path)
    directory.read_single_config()
    if not (rows := (directory.read_summary() or {}).get("snapshots")):
        raise ShapingError(
            f"{path} is no finished run with snapshots. Train one with snapshots=10, or set "
            "start= to one file in a run's snapshots or checkpoints."
        )
    return path / str(max(rows, key=lambda row: row["coverage"])["file"])
