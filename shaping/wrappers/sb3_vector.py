"""The wrapper for a stable-baselines3 ``VecEnv``, which restarts an episode within the step."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecCheckNan,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
    is_vecenv_wrapped,
)

from shaping.core.contract import Shaper
from shaping.runtime.observations import Raw, rewards, snapshot
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import default_encoding, members
from shaping.wrappers.batched_info import with_rewards
from shaping.wrappers.final_observations import FinalObservations, as_batched
from shaping.wrappers.sb3_access import is_shaped, layers
from shaping.wrappers.sb3_import import introduce
from shaping.wrappers.step_shaper import ALREADY_SHAPED, Options, StepShaper

_LEAVE_OBSERVATIONS = VecMonitor, VecCheckNan, VecVideoRecorder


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
        if is_shaped(venv):
            raise ShapingError(ALREADY_SHAPED)
        super().__init__(venv)
        source = venv.venv if isinstance(venv, VecMonitor) else venv
        self._raw = source if "raw_starts" in vars(source) else None
        encoding = source.encoding if self._raw else default_encoding(venv.observation_space)
        self._base = base = layers(venv)[-1]
        call = base.env_method if isinstance(base, SubprocVecEnv) else None
        finals = None if self._raw else FinalObservations(base, call)
        self.step_shaper = StepShaper(
            shaper, encoding, venv.action_space, venv.num_envs, options, finals
        )
        self.shaper = self.step_shaper.stateful
        introduce()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "class_attributes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, class_attributes=dict(inspect.getmembers(type(self))))
        introduce()

    def reset(self) -> Any:
        obs = self.venv.reset()
        self.step_shaper.reset(self._starts(self._each(obs), range(self.num_envs)))
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = snapshot(actions)
        self.venv.step_async(snapshot(actions))

    def step_wait(self) -> Any:
        obs, reward, dones, infos = self.venv.step_wait()
        each, ended = self._each(obs), np.asarray(dones).nonzero()[0].tolist()
        terminated, truncated = [False] * self.num_envs, [False] * self.num_envs
        for i in ended:
            (truncated if infos[i].get("TimeLimit.truncated") else terminated)[i] = True
        seen = self._successors(each, ended, infos), self._starts(each, ended)
        shaped, streams = self.step_shaper.step(self._actions, reward, terminated, truncated, *seen)
        infos = with_rewards(infos, rewards(reward, self.num_envs), streams)
        return obs, shaped.astype(np.float32), dones, infos

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if method_name == "compute_reward":
            self.step_shaper.require_shaped_relabelling()
        if method_name == "step":
            raise ShapingError("The shaper would miss a step by env_method. Call step instead.")
        between = [x for x in layers(self.venv)[:-1] if not isinstance(x, _LEAVE_OBSERVATIONS)]
        if method_name == "reset" and between:
            raise ShapingError(
                f"A reset by env_method goes past {type(between[0]).__name__}, whose observations "
                "the shaper reads. Call reset() instead, or put that wrapper outside shaping.wrap."
            )
        results = self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name == "reset":
            chosen = (i % self.num_envs for i in self._get_indices(indices))
            self.step_shaper.reset(dict(zip(chosen, results, strict=True)))
        return results

    def close(self) -> None:
        self.shaper.close()
        self.venv.close()

    def _each(self, obs: Any) -> list[Any]:
        return [] if self._raw else members(self.observation_space, obs, self.num_envs)

    def _successors(self, each: list[Any], ended: list[int], infos: Any) -> Mapping[int, Raw]:
        if self._raw:
            return dict(self._raw.raw_successors)
        successors = dict(enumerate(zip(each, infos, strict=True)))
        if not ended:
            return successors
        finals = {i: infos[i].get("terminal_observation") for i in ended}
        if any(final is None for final in finals.values()):
            raise ShapingError(
                "This VecEnv ended an episode without info['terminal_observation'], so the last "
                "step cannot be shaped. Put the episode's true last observation there."
            )
        return successors | {i: (as_batched(obs, each[i]), infos[i]) for i, obs in finals.items()}

    def _starts(self, each: list[Any], started: Iterable[int]) -> Mapping[int, Raw]:
        if self._raw:
            return dict(self._raw.raw_starts)
        # A wrapper's own list is never filled, and an adapter may have none.
        infos = vars(self._base).get("reset_infos") or [{}] * self.num_envs
        return {i: (each[i], infos[i]) for i in started}
