"""The MiniGrid baselines: stable-baselines3 on the flat view, from minigrid, envpool or us."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from experiments.speed.sb3_ppo import equivalent_ppo


class EnvPool(VecEnv):  # type: ignore[misc]
    """envpool's environments, restarted within the step as stable-baselines3 expects."""

    def __init__(self, env_id: str, size: int) -> None:
        import envpool

        self._pool = envpool.make_gymnasium(
            env_id, num_envs=size, num_threads=torch.get_num_threads()
        )
        view = gym.spaces.flatten_space(self._pool.observation_space["image"])
        super().__init__(size, view, gym.spaces.Discrete(int(self._pool.action_space.n)))

    def reset(self) -> np.ndarray:
        return _flat(self._pool.reset()[0])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        raw, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        obs, ended = _flat(raw), np.flatnonzero(terminated | truncated).astype(np.int32)
        infos: list[dict[str, Any]] = [{} for _ in obs]
        for i in ended:
            infos[i] = {
                "terminal_observation": obs[i].copy(),
                "TimeLimit.truncated": not terminated[i],
            }
        if len(ended):
            obs[ended] = _flat(self._pool.reset(ended)[0])
        return obs, rewards, terminated | truncated, infos

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, *_: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr  # required, and unused in training


def _flat(obs: Any) -> np.ndarray:
    return np.reshape(obs["image"], (len(obs["image"]), -1))


def flat_minigrid(env_id: str) -> gym.Env[Any, Any]:
    from minigrid.wrappers import ImgObsWrapper

    return gym.wrappers.FlattenObservation(
        ImgObsWrapper(gym.make(env_id, disable_env_checker=True))
    )


def on_minigrid(config: Mapping[str, Any]) -> Any:
    envs = DummyVecEnv([lambda: flat_minigrid(config["env"]["name"])] * config["agent"]["num_envs"])
    if (method := config["shaping"]["name"]) != "none":
        import shaping

        settings = {"phi": _doors_in_view} if method == "potential" else {}
        envs = shaping.wrap(envs, shaping.make(method, **settings), gamma=config["agent"]["gamma"])
    return _ppo(envs, config["agent"])


def on_compiled(config: Mapping[str, Any]) -> Any:
    from envs import catalog

    envs = catalog.make_vec(num_envs=config["agent"]["num_envs"], **config["env"])
    return _ppo(envs, config["agent"])


def _doors_in_view(obs: np.ndarray) -> int:
    return int(np.count_nonzero(obs[::3] == 4))


def on_envpool(config: Mapping[str, Any]) -> Any:
    return _ppo(EnvPool(config["env"]["name"], config["agent"]["num_envs"]), config["agent"])


def _ppo(envs: Any, settings: Mapping[str, Any]) -> Any:
    return equivalent_ppo("MlpPolicy", envs, settings, net_arch=settings["hidden"])
