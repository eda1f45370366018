"""The wrapper for one Gymnasium environment."""

from typing import Any

import gymnasium as gym

from shaping.contract import Shaper
from shaping.spaces import default_encoding
from shaping.wrappers.stepper import Options, Stepper


class ShapedEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """See ``shaping.wrap``."""

    def __init__(self, env: gym.Env[Any, Any], shaper: Shaper, options: Options) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, shaper=shaper, options=options, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        observations = default_encoding(env.observation_space)
        self._stepper = Stepper(shaper, observations, env.action_space, 1, options)
        self.shaper = self._stepper.driver

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._stepper.reset({0: (obs, info)})
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        shaped, streams = self._stepper.step(
            [action], [float(reward)], [terminated], [truncated], {0: (obs, info)}, {}
        )
        bonuses = {name: float(bonus[0]) for name, bonus in streams.items()}
        info = {**info, "task_reward": float(reward), "shaping": bonuses}
        return obs, float(shaped[0]), terminated, truncated, info

    def close(self) -> None:
        self.shaper.close()
        super().close()
