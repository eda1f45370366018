"""MuJoCo's HalfCheetah with the measures of PPGA's paper: how long each foot is on the ground."""

from typing import Any, cast

import gymnasium as gym
import numpy as np

STEPS = 200
FEET = ("bfoot", "ffoot")


class Cheetah(gym.Wrapper[Any, Any, Any, Any]):
    """An observation begins with each foot's steps on the ground, as a share of a whole episode."""

    def __init__(self) -> None:
        super().__init__(gym.make("HalfCheetah-v5", max_episode_steps=STEPS))
        self._body = body = cast(Any, self.unwrapped)
        self._feet = np.array([body.model.geom(name).id for name in FEET])
        rest = np.full(body.observation_space.shape, np.inf)
        self.observation_space = gym.spaces.Box(
            np.r_[0, 0, -rest], np.r_[1, 1, rest], dtype=np.float64
        )

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        self._contacts = np.zeros(len(FEET))
        return np.concatenate([self._contacts, obs]), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, *outcome = self.env.step(action)
        self._contacts += (self._body.data.contact.geom2 == self._feet[:, None]).any(axis=1)
        return np.concatenate([self._contacts / STEPS, obs]), *outcome  # type: ignore[return-value]
