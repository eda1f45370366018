"""``learned_reward.png``: how a learned reward changed in training, and where it is high."""

import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

import shaping
from agents.interface import Policy
from experiments.plots.style import run_curve, save_png
from experiments.runs.episode_loop import TimeStep, act, episode_steps
from experiments.runs.run_config import ResolvedConfig, learned_reward
from experiments.runs.sources import StoredRun

STEPS, EPISODE_STEPS, BINS = 4000, 200, 11
CELL = "grid_cell"
CURVES = {
    "heuristic_weight": "Weight of the heuristic",
    "task_weight": "Weight of the task reward",
    "discount": "Discount",
}


def draw(config: ResolvedConfig, folder: Path, prefix: str, policy: Policy, title: str) -> None:
    """Draw the weights over time and, for a task in two dimensions, maps of the rewards.

    ``prefix`` starts the names of the learned method's metrics, if it is a member of a sum.
    """
    metrics = pd.read_csv(folder / "metrics.csv", index_col="step")
    named = {label: f"shaping/{prefix}{name}" for name, label in CURVES.items()}
    curves = {label: metrics[name] for label, name in named.items() if name in metrics}
    with config.task.make() as env:
        space, is_on_grid = env.observation_space, CELL in env.reset(seed=0)[1]
    by_cell = is_on_grid and isinstance(space, gym.spaces.Discrete)
    flat = by_cell or (isinstance(space, gym.spaces.Box) and space.shape == (2,))
    maps = _sample(config, folder, policy, by_cell) if flat else pd.DataFrame()
    rewards = maps.columns[2:]
    if not (panels := len(curves) + len(rewards)):
        return
    columns = min(panels, 3)
    rows = -(-panels // columns)
    figure = Figure(figsize=(4 * max(columns, 2), 3.2 * rows + 0.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for i, (label, curve) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, i, title=label, xlabel="environment steps")
        run_curve(axes, curve)
    for i, label in enumerate(rewards, start=len(curves) + 1):
        axes = figure.add_subplot(rows, columns, i, title=label, facecolor="#bbbbbb")
        axes.set(xlabel=maps.columns[0], ylabel=maps.columns[1])
        mesh = _map(axes, maps, label, by_cell)
        figure.colorbar(mesh, label="mean on arrival (grey: not reached)")
    save_png(figure, folder / "learned_reward.png")


def _sample(config: ResolvedConfig, folder: Path, policy: Policy, by_cell: bool) -> pd.DataFrame:
    """Play short episodes, each with a larger share of random actions than the last."""
    random, weight = np.random.default_rng(0), config.settings.task_weight
    steps: list[tuple[float, ...]] = []

    def choose(step: TimeStep) -> Any:
        return act(None if random.random() < seed / STEPS else policy, env, step.obs)

    reward = learned_reward(StoredRun.read(folder))
    with shaping.wrap(config.task.make(), reward, task_weight=weight) as env:
        env.action_space.seed(0)
        while (seed := len(steps)) < STEPS:
            policy.reset(seed)
            for step in itertools.islice(episode_steps(env, choose, seed), 1, 1 + EPISODE_STEPS):
                position = step.info[CELL] if by_cell else step.obs
                steps.append((*position, step.info["task_reward"], step.reward))
    axis_names = ("column", "row") if by_cell else ("observation[0]", "observation[1]")
    return pd.DataFrame(steps, columns=[*axis_names, "The task reward", "The learned reward"])


def _map(axes: Any, steps: pd.DataFrame, column: str, by_cell: bool) -> Any:
    from scipy.stats import binned_statistic_2d

    xy = steps.iloc[:, 0], steps.iloc[:, 1]
    bins = [np.arange(axis.max() + 2) - 0.5 for axis in xy] if by_cell else BINS
    means, x, y, _ = binned_statistic_2d(*xy, steps[column], bins=bins)
    axes.yaxis.set_inverted(by_cell)
    return axes.pcolormesh(x, y, means.T, cmap="RdBu", norm=CenteredNorm())
