"""The wrapper for a stable-baselines3 ``VecEnv``, which restarts an episode within the step."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    is_vecenv_wrapped,
)

from shaping.contract import Shaper
from shaping.errors import ShapingError
from shaping.spaces import default_encoding, rows
from shaping.views import Raw
from shaping.wrappers.final_observations import FinalObservations
from shaping.wrappers.stepper import ALREADY_SHAPED, Options, Stepper, refuse_relabelling


class ShapedVecEnv(VecEnvWrapper):  # type: ignore[misc]
    """See ``shaping.wrap``.

    A ``VecEnv`` that encodes its observations, as ``envs.catalog.make_vec``'s does, may offer the
    raw ones as ``raw_successors`` and ``raw_starts``, with its ``encoding``. Functions read those.
    """

    def __init__(self, venv: Any, shaper: Shaper, options: Options) -> None:
        if is_vecenv_wrapped(venv, VecNormalize):
            raise ShapingError(
                "Outside VecNormalize, off-policy algorithms would lose the bonus, and the shaper "
                "would see drifting observations. Write VecNormalize(shaping.wrap(venv, ...))."
            )
        if is_vecenv_wrapped(venv, ShapedVecEnv) or venv.has_attr("shaping_terms"):
            raise ShapingError(ALREADY_SHAPED)
        super().__init__(venv)
        source = venv.venv if isinstance(venv, VecMonitor) else venv
        self._raw = source if "raw_starts" in vars(source) else None
        encoding = source.encoding if self._raw else default_encoding(venv.observation_space)
        finals = None if self._raw else FinalObservations(venv.unwrapped)
        self.stepper = Stepper(shaper, encoding, venv.action_space, venv.num_envs, options, finals)
        self.shaper = self.stepper.driver

    def reset(self) -> Any:
        obs = self.venv.reset()
        self.stepper.reset(self._starts(rows(obs, self.num_envs), range(self.num_envs)))
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        each = [] if self._raw else rows(obs, self.num_envs)
        ended = [i for i, done in enumerate(dones.tolist()) if done]
        terminated, truncated = [False] * self.num_envs, [False] * self.num_envs
        for i in ended:
            (truncated if infos[i].get("TimeLimit.truncated") else terminated)[i] = True
        seen = self._successors(each, ended, infos), self._starts(each, ended)
        shaped, streams = self.stepper.step(self._actions, rewards, terminated, truncated, *seen)
        bonuses = {name: stream.tolist() for name, stream in streams.items()}
        infos = [
            {**info, "task_reward": task, "shaping": {name: b[i] for name, b in bonuses.items()}}
            for i, (info, task) in enumerate(zip(infos, rewards.tolist(), strict=True))
        ]
        return obs, shaped.astype(np.float32), dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        if method_name == "compute_reward":
            refuse_relabelling()
        return self.venv.env_method(method_name, *args, **kwargs)

    def close(self) -> None:
        self.shaper.close()
        self.venv.close()

    def _successors(self, each: list[Any], ended: list[int], infos: Any) -> Mapping[int, Raw]:
        if self._raw:
            return dict(self._raw.raw_successors)
        finals = {i: infos[i].get("terminal_observation") for i in ended}
        if any(final is None for final in finals.values()):
            raise ShapingError(
                "This VecEnv ended an episode without info['terminal_observation'], so the last "
                "step cannot be shaped. Put the episode's true last observation there."
            )
        return {i: (finals.get(i, obs), infos[i]) for i, obs in enumerate(each)}

    def _starts(self, each: list[Any], started: Iterable[int]) -> Mapping[int, Raw]:
        if self._raw:
            return dict(self._raw.raw_starts)
        infos = self.venv.unwrapped.reset_infos  # a wrapper's own list is never filled
        return {i: (each[i], infos[i]) for i in started}
