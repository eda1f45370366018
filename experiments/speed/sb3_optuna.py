"""The baseline for sweeps: stable-baselines3 on minigrid under Optuna, with a process a trial.

It has no shaper and no final evaluation, both of which would only slow it.
"""

import multiprocessing
import statistics
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import optuna


def tune(config: Mapping[str, Any], trials: int, workers: int) -> None:
    """Search the learning rate of the run that ``config`` describes."""
    study = optuna.create_study(direction="maximize")
    asked = [study.ask() for _ in range(trials)]
    rates = [trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True) for trial in asked]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for trial, value in zip(asked, pool.map(_trial, [config] * trials, rates), strict=True):
            study.tell(trial, value)


def _trial(config: Mapping[str, Any], rate: float) -> float:
    import torch
    from stable_baselines3.common.vec_env import VecMonitor

    from experiments.speed.sb3_minigrid import on_minigrid

    torch.set_num_threads(1)
    returns = []
    for seed in range(config["seeds"]):
        model = on_minigrid({**config, "agent": config["agent"] | {"learning_rate": rate}})
        model.set_env(VecMonitor(model.env))
        model.set_random_seed(seed)
        returns += [episode["r"] for episode in model.learn(config["steps"]).ep_info_buffer]
    return statistics.fmean(returns)
