"""The baseline for bonuses: stable-baselines3 on minigrid, with RLeXplore's at their defaults."""

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rllte.xplore import reward
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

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

    settings, method = config["agent"], config["shaping"]
    envs = DummyVecEnv([make] * settings["num_envs"])
    module = getattr(reward, method["name"].upper())(
        envs, beta=method["weight"], latent_dim=method["dimension"], batch_size=method["batch_size"]
    )
    model = equivalent_ppo("MlpPolicy", envs, settings, net_arch=settings["hidden"])
    model.learn = functools.partial(model.learn, callback=Bonus(module))
    return model
