"""stable-baselines3's PPO on Gymnasium's MountainCar-v0, with and without the ready potential."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import shaping
from agents.interface import TRAINING_SEEDS
from envs.classic_tasks.control_hints import mountain_car_energy
from experiments.plots import style
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import require_extra
from shaping.utils.settings import Seed

TASK, CAP, ENVS, EPISODES, EVERY = "MountainCar-v0", 500_000, 16, 100, 1024
# RL Baselines3 Zoo's settings for the unshaped task, which also use VecNormalize.
ZOO = {"n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4, "ent_coef": 0.0}
METHODS = ("none", "potential")


@dataclasses.dataclass(frozen=True)
class Part:
    seeds: tuple[Seed, ...] = tuple(range(1, 11))


def train(method: str, seed: int) -> pd.DataFrame:
    """Return the success of the policy as it trains, until that is 90%."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = make_vec_env(lambda: gym.make(TASK), ENVS)
    if method == "potential":
        envs = shaping.wrap(envs, shaping.Potential(mountain_car_energy), gamma=0.99)
    model = PPO("MlpPolicy", VecNormalize(envs), seed=seed * ENVS, device="cpu", **ZOO)
    curve = {0: 0.0}

    def unsolved(*_: Any) -> bool:
        if model.num_timesteps % EVERY == 0:
            curve[model.num_timesteps] = success(model, TRAINING_SEEDS + model.num_timesteps)
        return curve.get(model.num_timesteps, 0.0) < 0.9

    model.learn(CAP, unsolved)
    step, share = max(curve.items())
    print(f"{method}, seed {seed}: {share:.0%} at {step:,} steps", flush=True)
    arm = {"method": method, "seed": seed}
    return pd.DataFrame(arm | {"step": curve.keys(), "success": curve.values()})


def success(model: Any, seed: int) -> float:
    """Play new, unshaped episodes, with sampled actions."""
    envs, statistics = gym.make_vec(TASK, EPISODES), model.get_vec_normalize_env()
    obs, reached = envs.reset(seed=seed)[0], np.zeros(EPISODES, bool)
    for _ in range(gym.spec(TASK).max_episode_steps or 0):
        actions, _ = model.predict(statistics.normalize_obs(obs))
        obs, _, terminated, _, _ = envs.step(actions)
        reached |= terminated
    return float(reached.mean())


def tables() -> dict[str, str]:
    ends = read_table("sb3_potential").groupby(["method", "seed"]).last()
    rows = []
    for method in METHODS:
        solved = ends.loc[method, "success"] >= 0.9
        steps = ends.loc[method, "step"].where(solved, CAP) / 1000
        mean, median = measuring.mean_and_interval(steps, 1), f"{steps.median():.1f}"
        rows.append([f"`{method}`", f"{solved.sum()} of {len(steps)}", mean, median])
    header = ["Shaping", "Seeds solved", "Thousand steps: mean", "Median"]
    return {"sb3_potential": markdown(header, rows)}


def draw() -> Figure:
    curves = read_table("sb3_potential")
    figure, (axes,) = style.panels(1, 1, "SB3 PPO on MountainCar-v0: each seed, until it is solved")
    for method, line in zip(METHODS, style.lines(), strict=False):
        seeds = curves[curves["method"] == method].groupby("seed")
        lines = [axes.plot(run["step"], run["success"], **line)[0] for _, run in seeds]
        lines[0].set_label(f"{method} (n = {len(lines)})")
    style.steps_axis(axes)
    axes.set_ylabel("Success in 100 new episodes")
    return style.legend(figure, axes)


def retrain(folder: Path, part: Part) -> None:
    require_extra("sb3", "stable_baselines3")
    for seed, method in itertools.product(part.seeds, METHODS):
        write_table("sb3_potential", train(method, seed), key=["method", "seed"])
