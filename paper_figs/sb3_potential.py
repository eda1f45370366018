"""stable-baselines3's PPO on Gymnasium's MountainCar-v0, with and without the ready potential.

    python -m paper_figs.sb3_potential 'seeds=[1,2,3,4,5]'
    python -m paper_figs

The first trains each seed until it has solved the task, and stores the results under
paper_figs/data. The stored results of other seeds are kept.
"""

import dataclasses
import itertools
import statistics
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import shaping
from envs import catalog
from experiments.command_line import run_command
from paper_figs import measuring
from paper_figs.data_files import DATA, read_table, write_table
from shaping.errors import require_extra
from shaping.settings import Seed, build

CAP, CHUNK, ENVS = 500_000, 2048, 16
# RL Baselines3 Zoo's settings for the unshaped task, which also use VecNormalize.
ZOO = {"n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4, "ent_coef": 0.0}
METHODS = {"potential": "#D55E00", "none": "#777777"}
COMMAND = "python -m paper_figs.sb3_potential 'seeds=[1,2,3,4,5]'"


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: tuple[Seed, ...]


def train(method: str, seed: int) -> pd.DataFrame:
    """Return the share of the last 100 episodes that reached the flag, until it is 90%."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecNormalize

    task = catalog.find("MountainCar-v0")
    settings = {"phi": task.offers["phi"]} if method == "potential" else {}
    envs = shaping.wrap(make_vec_env(task.make, ENVS), shaping.make(method, **settings), gamma=0.99)
    model = PPO("MlpPolicy", VecNormalize(envs), seed=seed * ENVS, device="cpu", **ZOO)
    model.set_logger(Logger(None, []))
    curve = {0: 0.0}
    while model.num_timesteps < CAP and curve[model.num_timesteps] < 0.9:
        model.learn(CHUNK, reset_num_timesteps=False)
        curve[model.num_timesteps] = sum(model.ep_success_buffer) / 100
    print(
        f"{method}, seed {seed}: {curve[model.num_timesteps]:.0%} at {model.num_timesteps:,} steps"
    )
    return pd.DataFrame(
        {"method": method, "seed": seed, "step": curve.keys(), "success": curve.values()}
    )


def table() -> str:
    ends = read_table("sb3_potential", COMMAND).groupby(["method", "seed"]).last()
    rows = []
    for method in METHODS:
        steps = ends.loc[method, "step"].clip(upper=CAP) / 1000
        solved = f"{(ends.loc[method, 'success'] >= 0.9).sum()} of {len(steps)}"
        mean, median = measuring.mean_and_interval(steps, 0), statistics.median(steps)
        rows.append([f"`{method}`", solved, mean, f"{median:.0f}"])
    return measuring.markdown(["Shaping", "Seeds solved", "Thousand steps: mean", "Median"], rows)


def draw() -> Path:
    curves = read_table("sb3_potential", COMMAND)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for method, colour in METHODS.items():
        seeds = curves[curves["method"] == method].groupby("seed")
        lines = [axes.plot(run["step"], run["success"], color=colour)[0] for _, run in seeds]
        lines[0].set_label(f"{method} (n = {len(lines)})")
    axes.set(xlabel="Environment steps", ylabel="Success in the last 100 episodes", xlim=(0, None))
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
