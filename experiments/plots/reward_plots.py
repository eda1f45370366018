"""``learned_reward.png``: how a learned reward came about, and where it pays."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import shaping
from agents.interface import Policy
from experiments.runs import directories
from experiments.runs.run_config import ResolvedConfig, learned_reward
from experiments.runs.sources import StoredRun
from shaping.runtime.observations import step_on_a_copy
from shaping.utils.files import replacing

STEPS, EPISODE, BINS = 4000, 200, 11
CELL = "grid_cell"
HISTORY = {
    "heuristic_weight": "Weight of the heuristic",
    "task_weight": "Weight of the task's reward",
    "discount": "Discount",
}


def draw(
    plan: ResolvedConfig, directory: directories.RunDirectory, policy: Policy, title: str
) -> None:
    """Draw the weights over time and, for a task in two dimensions, maps of the rewards."""
    metrics = pd.read_csv(directory.path / "metrics.csv", index_col="step")
    curves = {
        label: metrics[column]
        for name, label in HISTORY.items()
        for column in metrics.filter(regex=f"^shaping/(.*/)?{name}$")
    }
    with plan.task.make() as env:
        space, is_on_grid = env.observation_space, CELL in env.reset(seed=0)[1]
    by_cell = is_on_grid and isinstance(space, gym.spaces.Discrete)
    flat = by_cell or (isinstance(space, gym.spaces.Box) and space.shape == (2,))
    maps = _sample(plan, directory.path, policy, by_cell) if flat else pd.DataFrame()
    rewards = maps.columns[2:]
    if not (panels := len(curves) + len(rewards)):
        return
    columns = min(panels, 3)
    rows = -(-panels // columns)
    figure = Figure(figsize=(4 * max(columns, 2), 3.2 * rows + 0.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for i, (label, curve) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, i, title=label, xlabel="environment steps")
        axes.plot(curve, color="#0072B2")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    for i, label in enumerate(rewards, start=len(curves) + 1):
        axes = figure.add_subplot(rows, columns, i, title=label, facecolor="#bbbbbb")
        axes.set(xlabel=maps.columns[0], ylabel=maps.columns[1])
        figure.colorbar(
            _map(axes, maps, label, by_cell), label="mean on arrival (grey: not reached)"
        )
    with replacing(directory.path / "learned_reward.png") as file:
        figure.savefig(file, format="png", dpi=110)


def _sample(plan: ResolvedConfig, path: Path, policy: Policy, by_cell: bool) -> pd.DataFrame:
    """Play short episodes, which stray from the policy more and more."""
    random, weight = np.random.default_rng(0), plan.settings.task_weight
    steps: list[tuple[float, ...]] = []
    reward = learned_reward(StoredRun.read(path))
    with shaping.wrap(plan.task.make(), reward, task_weight=weight) as env:
        env.action_space.seed(0)
        while len(steps) < STEPS:
            policy.reset(len(steps))
            (obs, _), stray = env.reset(seed=len(steps)), len(steps) / STEPS
            for _ in range(EPISODE):
                action = env.action_space.sample() if random.random() < stray else policy.act(obs)
                obs, reward, terminated, truncated, info = step_on_a_copy(env, action)
                steps.append((*(info[CELL] if by_cell else obs), info["task_reward"], reward))
                if terminated or truncated:
                    break
    place = ("column", "row") if by_cell else ("observation[0]", "observation[1]")
    return pd.DataFrame(steps, columns=[*place, "The task's reward", "The learned reward"])


def _map(axes: Any, steps: pd.DataFrame, column: str, by_cell: bool) -> Any:
    from scipy.stats import binned_statistic_2d

    place = steps.iloc[:, 0], steps.iloc[:, 1]
    bins = [np.arange(axis.max() + 2) - 0.5 for axis in place] if by_cell else BINS
    means, x, y, _ = binned_statistic_2d(*place, steps[column], bins=bins)
    axes.yaxis.set_inverted(by_cell)
    return axes.pcolormesh(x, y, means.T, cmap="RdBu", norm=CenteredNorm())
