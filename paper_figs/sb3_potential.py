"""stable-baselines3's PPO on Gymnasium's MountainCar-v0, with and without the ready potential.

    python -m paper_figs.sb3_potential 'seeds=[1,2,3,4,5,6,7,8,9,10]'
    python -m paper_figs

The first trains each seed until it has solved the task, and stores the results under
paper_figs/data. The stored results of other seeds are kept.
"""

import dataclasses
import itertools
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import shaping
from agents.interface import TRAINING_SEEDS
from envs import catalog
from experiments.command_line import run_command
from paper_figs import measuring
from paper_figs.data_files import DATA, read_table, write_table
from shaping.errors import require_extra
from shaping.settings import Seed, build

TASK, CAP, ENVS, EPISODES, EVERY = "MountainCar-v0", 500_000, 16, 100, 1024
# RL Baselines3 Zoo's settings for the unshaped task, which also use VecNormalize.
ZOO = {"n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4, "ent_coef": 0.0}
METHODS = {"potential": "#D55E00", "none": "#777777"}
COMMAND = "python -m paper_figs.sb3_potential 'seeds=[1,2,3,4,5,6,7,8,9,10]'"


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: tuple[Seed, ...]


def train(method: str, seed: int) -> pd.DataFrame:
    """Return the success of the policy as it trains, until that is 90%."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = make_vec_env(lambda: gym.make(TASK), ENVS)
    if method == "potential":
        envs = shaping.wrap(envs, shaping.Potential(catalog.find(TASK).offers["phi"]), gamma=0.99)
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


def table() -> str:
    ends = read_table("sb3_potential", COMMAND).groupby(["method", "seed"]).last()
    rows = []
    for method in METHODS:
        solved = ends.loc[method, "success"] >= 0.9
        steps = ends.loc[method, "step"].where(solved, CAP) / 1000
        mean, median = measuring.mean_and_interval(steps, 1), f"{steps.median():.1f}"
        rows.append([f"`{method}`", f"{solved.sum()} of {len(steps)}", mean, median])
    return measuring.markdown(["Shaping", "Seeds solved", "Thousand steps: mean", "Median"], rows)


def draw() -> Path:
    curves = read_table("sb3_potential", COMMAND)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for method, colour in METHODS.items():
        seeds = curves[curves["method"] == method].groupby("seed")
        lines = [axes.plot(run["step"], run["success"], color=colour)[0] for _, run in seeds]
        lines[0].set_label(f"{method} (n = {len(lines)})")
    axes.set(xlabel="Environment steps", ylabel="Success in 100 new episodes", xlim=(0, None))
    axes.set_title("SB3 PPO on MountainCar-v0: each seed, until it is solved", size=11)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    path = DATA.parent / "sb3_potential.png"
    figure.savefig(path, dpi=110)
    return path


def _command(arguments: dict[str, Any]) -> int:
    require_extra("sb3", "stable_baselines3")
    for seed, method in itertools.product(build(Settings, arguments).seeds, METHODS):
        write_table("sb3_potential", train(method, seed), COMMAND, key=["method", "seed"])
    return 0


if __name__ == "__main__":
    sys.exit(run_command(_command, __doc__, sys.argv[1:]))
