"""The wrapper for one Gymnasium environment."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import jax
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from shaping.core.contract import Shaper
from shaping.runtime.observations import one_reward, snapshot
from shaping.utils.spaces import Encoding, default_encoding
from shaping.wrappers.env_spec import describe, shaper_of
from shaping.wrappers.outer_wrappers import OuterWrappers
from shaping.wrappers.sb3_import import first_reward, introduce
from shaping.wrappers.step_shaper import LearnerRequirements, Options, StepShaper


class ShapedEnv(gym.Wrapper[Any, Any, Any, Any]):
    """See ``shaping.wrap``."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        shaper: Shaper | str,
        options: Options,
        encoding: Callable[[gym.Space[Any]], Encoding] = default_encoding,
    ) -> None:
        super().__init__(env)
        observations = encoding(env.observation_space)
        self.step_shaper = StepShaper(shaper_of(shaper), observations, env.action_space, 1, options)
        self.shaper, self._given, self._options = self.step_shaper.stateful, shaper, options
        self._enclosure, self._first_reward = OuterWrappers(self.step_shaper), first_reward()
        if env.has_wrapper_attr("compute_reward"):
            self.compute_reward = self._task_reward_of_goals
        introduce()

    @property
    def shaping_requirements(self) -> LearnerRequirements:
        return self.step_shaper.requirements

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Tell Gymnasium if the shaper's memory makes the same seed give other rewards."""
        if self._cached_spec is None and (inner := self.env.spec):
            arguments = {"shaper": describe(self._given)} | dataclasses.asdict(self._options)
            self._cached_spec = spec = copy.copy(inner)
            spec.additional_wrappers += (WrapperSpec(self.class_name(), "shaping:wrap", arguments),)
            spec.nondeterministic |= bool(jax.tree.leaves(self.shaper.state.shared))
        return self._cached_spec

    def with_stepper(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call ``function(stepper, *arguments)`` here, which may be in a worker process."""
        return function(self.step_shaper, *arguments)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        introduce()
        self._enclosure.survey(self)
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, self._start(obs, info, self._first_reward)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(snapshot(action))
        cut, repeats = self._enclosure.count_step()
        if self._enclosure.is_resetting(self):  # as Atari's no-ops do
            reward = one_reward(reward)
            return obs, reward, terminated, truncated, self._start(obs, info, reward)
        endings = [bool(terminated)], [bool(truncated) or cut]
        shaped, streams = self.step_shaper.step(
            [action], [reward], *endings, {0: (obs, info)}, {}, repeats
        )
        bonuses = {name: float(bonus[0]) for name, bonus in streams.items()}
        info = {**info, "task_reward": one_reward(reward), "shaping": bonuses}
        if terminated or truncated or cut:  # whoever vectorises us may keep it across a reset
            obs = snapshot(obs)
        return obs, float(shaped[0]), terminated, truncated, info

    def close(self) -> None:
        self.shaper.close()
        super().close()

    def _task_reward_of_goals(self, *arguments: Any, **more: Any) -> Any:
        self.step_shaper.require_shaped_relabelling()
        return self.env.get_wrapper_attr("compute_reward")(*arguments, **more)

    def _start(self, obs: Any, info: dict[str, Any], task_reward: float) -> dict[str, Any]:
        self.step_shaper.reset({0: (obs, info)})
        # Recorders, such as Minari's, need the same entries from reset as from step.
        nothing = dict.fromkeys(self.shaper.method.traits().streams, 0.0)
        return {**info, "task_reward": task_reward, "shaping": nothing}
