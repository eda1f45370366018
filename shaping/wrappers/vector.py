"""The wrapper for a Gymnasium vector environment, in any autoreset mode."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper

from shaping.core.contract import Shaper
from shaping.runtime.observations import Raw, rewards, snapshot
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import default_encoding, members
from shaping.wrappers.batched_info import entries_at, keep_exact, with_rewards
from shaping.wrappers.final_observations import FinalObservations, as_batched
from shaping.wrappers.step_shaper import Options, StepShaper


class ShapedVectorEnv(VectorWrapper):
    """See ``shaping.wrap``."""

    def __init__(self, env: VectorEnv[Any, Any, Any], shaper: Shaper, options: Options) -> None:
        # Vector environments of one class share their metadata, so it is the second choice.
        base, declared = env.unwrapped, env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(base, "autoreset_mode", declared))
        self._ended = np.zeros(env.num_envs, bool)
        finals = None
        if self._mode is AutoresetMode.SAME_STEP:
            finals = FinalObservations(
                base, base.call if isinstance(base, AsyncVectorEnv) else None
            )
        observations = default_encoding(env.single_observation_space)
        self._step_shaper = StepShaper(
            shaper, observations, env.single_action_space, env.num_envs, options, finals
        )
        self.shaper, self._keys = self._step_shaper.stateful, self._step_shaper.reader.info_keys
        if self._keys:
            keep_exact(base)
        super().__init__(env)  # last, since a wrapper that was refused would close env when deleted

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Read first: the environment removes the mask from the options.
        mask = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        obs, infos = self.env.reset(seed=seed, options=options)
        self._ended &= ~mask
        self._step_shaper.reset(self._split(obs, infos, mask))
        return obs, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, infos = self.env.step(snapshot(actions))
        endings = [np.asarray(x, bool).reshape(self.num_envs) for x in (terminated, truncated)]
        done = endings[0] | endings[1]
        restarted = {
            AutoresetMode.NEXT_STEP: self._ended,  # these only reset, and made no transition
            AutoresetMode.SAME_STEP: done,
            AutoresetMode.DISABLED: np.zeros_like(done),
        }[self._mode]
        self._ended = done
        successors = self._split(obs, infos, ~restarted)
        starts = self._split(obs, infos, restarted)
        for i in starts if self._mode is AutoresetMode.SAME_STEP else ():
            final, info = self._final(infos, i)
            successors[i] = as_batched(final, starts[i][0]), info
        shaped, streams = self._step_shaper.step(
            members(self.single_action_space, actions, self.num_envs),
            reward,
            endings[0],
            endings[1],
            successors,
            starts,
        )
        infos = with_rewards(infos, rewards(reward, self.num_envs), streams)
        return obs, _like(reward, shaped), terminated, truncated, infos

    def close(self, **kwargs: Any) -> None:
        self.shaper.close()
        super().close(**kwargs)

    def _split(self, obs: Any, infos: Any, mask: np.ndarray) -> dict[int, Raw]:
        if not mask.any():
            return {}
        each = enumerate(members(self.single_observation_space, obs, self.num_envs))
        return {i: (one, entries_at(infos, i, self._keys)) for i, one in each if mask[i]}

    def _final(self, infos: Any, i: int) -> Raw:
        """Return the last observation and info of an episode that restarted within the step."""
        batched = isinstance(infos, Mapping)
        given = infos if batched else infos[i]
        if "final_obs" not in given:
            raise ShapingError(
                "This vector environment restarted an episode without info['final_obs'], so the "
                "last step cannot be shaped. Put the episode's true last observation there."
            )
        if "final_info" not in given and (unclear := sorted(self._keys & given.keys())):
            raise ShapingError(
                f"This vector environment restarted an episode without info['final_info'], so "
                f"info[{unclear[0]!r}] may belong to either episode. Put the last step's info "
                "there, or use next-step autoreset."
            )
        obs, info = given["final_obs"], given.get("final_info", {})
        if not batched:
            return obs, info
        if isinstance(obs, Mapping | tuple):
            obs = members(self.single_observation_space, obs, self.num_envs)
        return obs[i], entries_at(info, i, self._keys)


def _like(reward: Any, shaped: np.ndarray) -> Any:
    """Return ``shaped`` in the library, of NumPy, JAX and torch, whose array ``reward`` is."""
    if isinstance(reward, np.ndarray):
        return shaped
    if isinstance(reward, jax.Array):
        return jnp.asarray(shaped)
    if hasattr(reward, "new_tensor"):
        return (reward if reward.is_floating_point() else reward.float()).new_tensor(shaped)
    return shaped
