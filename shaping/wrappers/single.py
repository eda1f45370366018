"""The wrapper for one Gymnasium environment."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import jax
from gymnasium.envs.registration import EnvSpec

from shaping.contract import Shaper
from shaping.spaces import Encoding, default_encoding
from shaping.wrappers.stepper import Options, Stepper, refuse_relabelling


class ShapedEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """See ``shaping.wrap``."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        shaper: Shaper,
        options: Options,
        encoding: Callable[[gym.Space[Any]], Encoding] = default_encoding,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, shaper=shaper, options=options, encoding=encoding, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        observations = encoding(env.observation_space)
        self.stepper = Stepper(shaper, observations, env.action_space, 1, options)
        self.shaper, self.shaping_terms = self.stepper.driver, self.stepper.terms
        if env.has_wrapper_attr("compute_reward"):
            self.compute_reward = refuse_relabelling

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """A shaper that remembers pays differently for the same seed, and Gymnasium must know."""
        spec = super().spec
        remembers = bool(jax.tree.leaves(self.shaper.state.shared))
        return dataclasses.replace(spec, nondeterministic=True) if spec and remembers else spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.stepper.reset({0: (obs, info)})
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        shaped, streams = self.stepper.step(
            [action], [float(reward)], [terminated], [truncated], {0: (obs, info)}, {}
        )
        bonuses = {name: float(bonus[0]) for name, bonus in streams.items()}
        info = {**info, "task_reward": float(reward), "shaping": bonuses}
        if terminated or truncated:  # whoever vectorises us may keep it across a reset
            obs = copy.deepcopy(obs)
        return obs, float(shaped[0]), terminated, truncated, info

    def close(self) -> None:
        self.shaper.close()
        super().close()
