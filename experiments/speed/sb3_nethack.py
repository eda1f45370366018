"""The NetHack baseline: stable-baselines3 with our repaired environment and our network."""

import itertools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper

from envs.task import Task
from experiments.runs.run_config import resolve_task
from experiments.speed.sb3_ppo import equivalent_ppo
from shaping.utils.spaces import rows


class SharedTorso(BaseFeaturesExtractor):  # type: ignore[misc]
    """One-hot symbols and plain numbers, through tanh layers that actor and critic share."""

    def __init__(self, space: Any, hidden: tuple[int, ...]) -> None:
        super().__init__(space, hidden[-1])
        self._kinds = int(space["map"].high.max()) + 1
        self._others = [name for name in space if name != "map"]
        inputs = space["map"].low.size * self._kinds
        inputs += sum(gym.spaces.flatdim(space[name]) for name in self._others)
        layers = []
        for size, next_size in itertools.pairwise([int(inputs), *hidden]):
            layers += [torch.nn.Linear(size, next_size), torch.nn.Tanh()]
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, obs: dict[str, Any]) -> Any:
        cells = obs["map"].long().flatten(1).unsqueeze(-1)
        one_hot = torch.zeros(*cells.shape[:2], self._kinds).scatter_(2, cells, 1.0)
        parts = [one_hot.flatten(1), *(obs[name].flatten(1) for name in self._others)]
        return self.layers(torch.cat(parts, dim=1))


class Encoded(VecEnvWrapper):  # type: ignore[misc]
    """Applies a task's encoding to all environments at once, as our trainer does."""

    def __init__(self, envs: Any, task: Task) -> None:
        encoding = task.encoding(envs.observation_space)
        parts: Any = encoding.space
        # SB3 would encode a MultiDiscrete cell by cell, which would only make it slower.
        grid = gym.spaces.Box(0, parts["map"].nvec - 1, dtype=np.uint8)
        super().__init__(envs, gym.spaces.Dict({**parts.spaces, "map": grid}))
        self._encode = encoding.encode

    def reset(self) -> Any:
        return self._encode_all(self.venv.reset())

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        for i in np.flatnonzero(dones):
            last = self._encode([infos[i]["terminal_observation"]])
            infos[i]["terminal_observation"] = {key: batch[0] for key, batch in last.items()}
        return self._encode_all(obs), rewards, dones, infos

    def _encode_all(self, obs: dict[str, Any]) -> Any:
        return self._encode(rows(obs, self.num_envs))


def on_nethack(config: Mapping[str, Any]) -> Any:
    (task, _), settings = resolve_task(config["env"]), config["agent"]
    return equivalent_ppo(
        "MultiInputPolicy",
        Encoded(make_vec_env(task.make, settings["num_envs"], seed=0), task),
        settings,
        features_extractor_class=SharedTorso,
        features_extractor_kwargs={"hidden": settings["hidden"]},
        net_arch=[],
    )
