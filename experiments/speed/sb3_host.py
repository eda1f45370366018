"""The baselines on other people's tasks, set up as stable-baselines3's own recipes have them."""

from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from experiments.speed.sb3_ppo import equivalent_ppo


def in_one_process(config: Mapping[str, Any], kind: Any = None) -> Any:
    torch.set_num_threads(1)  # more slow down networks this small
    settings = config["agent"]
    envs = make_vec_env(config["env"]["name"], settings["num_envs"], vec_env_cls=kind)
    envs = VecNormalize(envs, norm_reward=False)  # as our PPO standardises observations
    return equivalent_ppo("MlpPolicy", envs, settings, net_arch=settings["hidden"])


def in_subprocesses(config: Mapping[str, Any]) -> Any:
    return in_one_process(config, SubprocVecEnv)


def atari_frames(config: Mapping[str, Any]) -> Any:
    """Return environments that show the last four grey frames of 84 x 84 pixels."""
    envs = make_atari_env(config["env"]["name"], config["agent"]["num_envs"])
    return VecTransposeImage(VecFrameStack(envs, 4))


def on_atari(config: Mapping[str, Any]) -> Any:
    envs = atari_frames(config)
    if (method := config["shaping"]["name"]) != "none":
        import shaping

        envs = shaping.wrap(envs, method)
    return equivalent_ppo("CnnPolicy", envs, config["agent"])
