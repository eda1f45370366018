"""The wrapper for a Gymnasium vector environment, in any autoreset mode."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from shaping.contract import Shaper
from shaping.spaces import default_encoding
from shaping.views import Raw
from shaping.wrappers.final_observations import FinalObservations
from shaping.wrappers.stepper import Options, Stepper


class ShapedVectorEnv(VectorWrapper):
    """See ``shaping.wrap``."""

    def __init__(self, env: VectorEnv[Any, Any, Any], shaper: Shaper, options: Options) -> None:
        # Vector environments of one class share their metadata, so it is the second choice.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._ended = np.zeros(env.num_envs, bool)
        finals = FinalObservations(env.unwrapped) if self._mode is AutoresetMode.SAME_STEP else None
        observations = default_encoding(env.single_observation_space)
        self._stepper = Stepper(
            shaper, observations, env.single_action_space, env.num_envs, options, finals
        )
        self.shaper = self._stepper.driver
        super().__init__(env)  # last, since a wrapper that was refused would close env when deleted

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Read first: the environment removes the mask from the options.
        mask = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        obs, infos = self.env.reset(seed=seed, options=options)
        self._ended &= ~mask
        self._stepper.reset(self._split(obs, infos, mask))
        return obs, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, infos = self.env.step(actions)
        done = np.logical_or(terminated, truncated)
        restarted = {
            AutoresetMode.NEXT_STEP: self._ended,  # these only reset, and made no transition
            AutoresetMode.SAME_STEP: done,
            AutoresetMode.DISABLED: np.zeros_like(done),
        }[self._mode]
        self._ended = done
        successors = self._split(obs, infos, ~restarted)
        if self._mode is AutoresetMode.SAME_STEP:
            for i in np.flatnonzero(done).tolist():
                successors[i] = infos["final_obs"][i], self._info(infos["final_info"], i)
        shaped, streams = self._stepper.step(
            list(iterate(self.action_space, actions)),
            reward,
            terminated,
            truncated,
            successors,
            self._split(obs, infos, restarted),
        )
        parts = {"task_reward": np.array(reward, np.float64), "shaping": self._for_all(streams)}
        return obs, shaped, terminated, truncated, infos | self._for_all(parts)

    def close(self, **kwargs: Any) -> None:
        self.shaper.close()
        super().close(**kwargs)

    def _split(self, obs: Any, infos: Mapping[str, Any], mask: np.ndarray) -> dict[int, Raw]:
        if not mask.any():
            return {}
        each = enumerate(iterate(self.observation_space, obs))
        return {i: (one, self._info(infos, i)) for i, one in each if mask[i]}

    def _info(self, infos: Mapping[str, Any], i: int) -> dict[str, Any]:
        return _entries_at(infos, i, self._stepper.reader.info_keys)

    def _for_all(self, entries: dict[str, Any]) -> dict[str, Any]:
        """Add the masks by which Gymnasium says that every environment has these entries."""
        return entries | {f"_{key}": np.ones(self.num_envs, bool) for key in entries}


def _entries_at(infos: Mapping[str, Any], i: int, keys: Iterable[str]) -> dict[str, Any]:
    """Return those of ``keys`` that environment ``i`` has in a batched info."""
    entries = {}
    for key in keys:
        if key in infos and (f"_{key}" not in infos or infos[f"_{key}"][i]):
            value = infos[key]
            if isinstance(value, Mapping):
                entries[key] = _entries_at(value, i, [k for k in value if not k.startswith("_")])
            else:
                entries[key] = value[i]
    return entries
