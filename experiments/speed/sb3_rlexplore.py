"""The baseline for bonuses: stable-baselines3 with RLeXplore's at their defaults."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rllte.xplore import reward
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from experiments.speed.sb3_host import atari_frames
from experiments.speed.sb3_minigrid import flat_minigrid
from experiments.speed.sb3_ppo import equivalent_ppo

_PARTS = ("observations", "actions", "rewards", "terminateds", "truncateds", "next_observations")


class Bonus(BaseCallback):  # type: ignore[misc]
    """Makes the calls that RLeXplore's recipe makes: one a step, and one a rollout."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self._module = module
        self._steps: list[list[torch.Tensor]] = []

    def _on_step(self) -> bool:
        names = "obs_tensor", "actions", "rewards", "dones", "dones", "new_obs"
        self._steps.append([torch.as_tensor(self.locals[name]) for name in names])
        for place in (0, -1):  # it takes no observations of bytes
            self._steps[-1][place] = self._steps[-1][place].float()
        self._module.watch(*self._steps[-1])
        return True

    def _on_rollout_end(self) -> None:
        columns, self._steps = map(torch.stack, zip(*self._steps, strict=True)), []
        bonus = self._module.compute(dict(zip(_PARTS, columns, strict=True))).numpy()
        self.model.rollout_buffer.advantages += bonus
        self.model.rollout_buffer.returns += bonus


def on_minigrid(config: Mapping[str, Any]) -> Any:
    def make() -> gym.Env[Any, Any]:
        return gym.wrappers.DtypeObservation(flat_minigrid(config["env"]["name"]), np.float32)

    envs = DummyVecEnv([make] * config["agent"]["num_envs"])
    model = equivalent_ppo("MlpPolicy", envs, config["agent"], net_arch=config["agent"]["hidden"])
    return _with_bonus(model, config["shaping"])


def on_atari(config: Mapping[str, Any]) -> Any:
    model = equivalent_ppo("CnnPolicy", atari_frames(config), config["agent"])
    return _with_bonus(model, config["shaping"])


def _with_bonus(model: Any, method: Mapping[str, Any]) -> Any:
    sizes = {"latent_dim": method["dimension"], "batch_size": method["batch_size"]}
    module = getattr(reward, method["name"].upper())(model.env, beta=method["weight"], **sizes)
    model.learn = functools.partial(model.learn, callback=Bonus(module))
    return model
