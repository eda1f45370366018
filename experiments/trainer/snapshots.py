"""Policy snapshots (Groth et al., 2021): how much each explores, and starting a run from one.

A curious agent learns useful behaviour and then tires of it, so its last policy may be poor.
"""

import statistics
from pathlib import Path
from typing import Any

import jax
import numpy as np

from agents.interface import Agent, Policy
from agents.search import stored
from envs.task import Task
from experiments.runs import agent_config
from experiments.runs.directories import SEARCH, RunDirectory
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import evaluation
from shaping.core.features import Feature
from shaping.memory.hashing import digest
from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar

EPISODES = 10

Trajectory = list[tuple[bytes, np.ndarray]]  # each state's hashed integers, and its floats


def report(config: ResolvedConfig, seed: int, directory: RunDirectory) -> list[dict[str, Any]]:
    """Play each snapshot on the same episodes, and describe it."""
    files, rows, visited = directory.snapshot_files(), [], []
    seeds = evaluation.evaluation_seeds(seed, min(EPISODES, config.config["eval_episodes"]))
    for path in progress_bar(f"play snapshots of seed {seed}", len(files), "snapshot", files):
        archive = archives.load(path)
        policy = agent_config.load_policy(config.agent_settings, config.task, archive)
        task_return, episodes = _play(config.task, policy, seeds)
        name = path.relative_to(directory.path).as_posix()
        rows.append({"file": name, "steps": archive.document["steps"], "task_return": task_return})
        visited.append(episodes)
    return [row | {"coverage": c} for row, c in zip(rows, coverages(visited), strict=True)]


def coverages(snapshots: list[list[Trajectory]]) -> list[float]:
    """Return each snapshot's mean number of distinct states in an episode.

    Floats never repeat, so they are rounded to half their standard deviation over all snapshots.
    """
    spread = np.std([x for episodes in snapshots for states in episodes for _, x in states], axis=0)

    def distinct(states: Trajectory) -> int:
        return len({(key, *np.round(2 * x / (spread + 1e-12))) for key, x in states})

    return [statistics.fmean(map(distinct, episodes)) for episodes in snapshots]


def _play(task: Task, policy: Policy, seeds: list[int]) -> tuple[float, list[Trajectory]]:
    """Return the mean task return, and each episode's count keys or else observations."""
    episodes: list[Trajectory] = []
    returns = []
    for step in evaluation.evaluation_steps(task, policy, seeds):
        if key := task.shaper_defaults.get("key", "count_key" * ("count_key" in step.info)):
            exact, floats = Feature(key, digest).read(step.obs, step.info), []
        else:
            parts = [np.ravel(part) for part in jax.tree.leaves(step.obs)]
            exact = digest([part for part in parts if part.dtype.kind != "f"])
            floats = [part for part in parts if part.dtype.kind == "f"]
        if step.t == 0:
            episodes.append([])
        episodes[-1].append((exact.tobytes(), np.concatenate([[], *floats])))
        if step.done:
            returns.append(step.episode_return)
    return statistics.fmean(returns), episodes


def start_file(path: Path) -> Path:
    """Return the file that ``start=path`` means. For a run, it is the snapshot of most coverage.

    For a search, it is the name of one policy.
    """
    path = path.expanduser().absolute()
    if path.is_file():
        return path
    directory = RunDirectory(path)
    if SEARCH in directory.read_single_config():
        return directory.path / f"policy-{directory.latest_checkpoint().document[stored.POLICY]}"
    if not (rows := (directory.read_summary() or {}).get("snapshots")):
        raise ShapingError(
            f"{path} is not a finished run with snapshots. Train one with snapshots=10, or set "
            "start= to one file in a run's snapshots or checkpoints."
        )
    return path / str(max(rows, key=lambda row: row["coverage"])["file"])


def start_from(agent: Agent, path: Path) -> None:
    is_searched = (directory := RunDirectory(path)).path != path
    archive = directory.latest_checkpoint() if is_searched else archives.load(path)
    if stored.POLICY in archive.document:
        archive = stored.with_policy(archive, exploring=True)
    try:
        agent.start_from(archive)
    except ShapingError as error:
        agent_needed = "the agent and the network that saved it"
        if is_searched:
            hidden = directory.read_config()["agent"]["hidden"]
            agent_needed = f"agent=ppo without memory, with agent.hidden={hidden} or wider layers"
        raise ShapingError(
            f"The policy in {path} does not fit this run. Use {agent_needed}, on a task with the "
            "same observations and actions."
        ) from error
    print(f"Starting from the policy in {path}", flush=True)
