"""Replay whose shaping is that of the present shaper, not of the moment when a step was stored."""

from typing import Any

import jax
import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv

from shaping.runtime.rescoring import ScoreInputs
from shaping.sb3.hindsight import ShapedHerReplayBuffer
from shaping.sb3.pickling import from_plain
from shaping.sb3.recomputing import Recomputing
from shaping.sb3.requirements import checked_requirements
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Size, checked
from shaping.wrappers.sb3_access import own_step_shaper
from shaping.wrappers.step_shaper import StepShaper


def recompute_in_replay(model: Any, n_steps: int | None = None) -> None:
    """Make an off-policy model recompute the shaping of each step that it samples.

    Call it before ``learn``, and again after ``load`` or ``load_replay_buffer``. A model with
    ``HerReplayBuffer`` needs no call, since its ``learn`` makes it.

    Args:
        n_steps: The length of the returns, by default the model's. Here it works with Dict
            observations too.
    """
    checked_requirements(model)
    old, step_shaper = getattr(model, "replay_buffer", None), _step_shaper_of(model.get_env())
    restore_buffer(old)
    if not isinstance(old, Recomputing):
        if type(old) not in (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, HerReplayBuffer):
            raise ShapingError(
                "Only stable-baselines3's own replay buffers can recompute rewards. "
                "With an on-policy algorithm or a buffer of your own, leave out this call."
            )
        assert old
        if old.size() or old.optimize_memory_usage:
            raise ShapingError(
                "Call recompute_in_replay before any learning, and without optimize_memory_usage."
            )
    if type(old) is HerReplayBuffer:
        old.__class__, old.inputs = ShapedHerReplayBuffer, ScoreInputs(old.buffer_size)
    elif old and not isinstance(old, Recomputing):
        model.replay_buffer = _shaped_class(old)(
            model.buffer_size,
            old.observation_space,
            old.action_space,
            old.device,
            old.n_envs,
            handle_timeout_termination=old.handle_timeout_termination,
        )
        model.replay_buffer.n_steps = model.n_steps
    if n_steps is not None:
        if n_steps != 1 and isinstance(old, HerReplayBuffer):
            raise ShapingError("HER has only returns of one step. Leave out n_steps.")
        model.replay_buffer.n_steps = checked("n_steps", n_steps, Size)
    model.replay_buffer.connect(step_shaper, model.gamma)


def restore_buffer(loaded: Any) -> None:
    """If ``loaded`` is a shaped buffer that was saved as a plain one, turn it back, in place."""
    if isinstance(loaded, ReplayBuffer) and "shaping_inputs" in vars(loaded):
        loaded.__class__ = _shaped_class(loaded)
        loaded.inputs = ScoreInputs.from_tree(from_plain(vars(loaded).pop("shaping_inputs")))


def _shaped_class(buffer: Any) -> type:
    if isinstance(buffer, HerReplayBuffer):
        return ShapedHerReplayBuffer
    return ShapedDictReplayBuffer if isinstance(buffer, DictReplayBuffer) else ShapedReplayBuffer


def _step_shaper_of(env: Any) -> StepShaper:
    if step_shaper := own_step_shaper(env):
        return step_shaper
    if isinstance(env.unwrapped, DummyVecEnv) and env.num_envs == 1:
        return env.get_attr("step_shaper")[0]
    raise ShapingError(
        "Each environment has a shaper of its own, and replay needs one for all. "
        "Wrap the VecEnv: shaping.wrap(make_vec_env(...), ...)."
    )


class ShapedReplayBuffer(Recomputing):
    plain = ReplayBuffer
    n_steps: int

    def _get_samples(self, batch_inds: np.ndarray, env: Any = None) -> Any:
        step_shaper, ahead = self._connected(), np.arange(self.n_steps)
        envs = np.random.randint(self.n_envs, size=len(batch_inds))
        window = (batch_inds[:, None] + ahead) % self.buffer_size, envs[:, None]
        # A return stops at an episode's end, and at the newest step.
        stops = (self.dones[window] > 0) | (window[0] == (self.pos - 1) % self.buffer_size)
        last = np.argmax(stops | (ahead == ahead[-1]), axis=1)

        places, owners = (part.ravel() for part in np.broadcast_arrays(*window))
        bonuses = self.inputs.score(step_shaper.stateful, places, owners).reshape(stops.shape)
        rewards = step_shaper.requirements.task_weight * self.rewards[window] + bonuses
        rewards = np.where(ahead <= last[:, None], self._normalize_reward(rewards, env), 0)
        start, end = (batch_inds, envs), ((batch_inds + last) % self.buffer_size, envs)

        def observations(stored: Any, at: Any) -> Any:
            picked = self._normalize_obs(jax.tree.map(lambda x: x[at], stored), env)
            return jax.tree.map(self.to_torch, picked)

        def column(values: np.ndarray) -> Any:
            return self.to_torch(values.astype(np.float32)[:, None])

        is_dict = isinstance(self.observations, dict)
        return (DictReplayBufferSamples if is_dict else ReplayBufferSamples)(
            observations=observations(self.observations, start),
            actions=self.to_torch(self.actions[start]),
            next_observations=observations(self.next_observations, end),
            dones=column(self.dones[end] * (1 - self.timeouts[end])),
            rewards=column(rewards @ self.gamma**ahead),
            discounts=column(self.gamma ** (last + 1.0)),
        )


class ShapedDictReplayBuffer(ShapedReplayBuffer, DictReplayBuffer):  # type: ignore[misc]
    plain = DictReplayBuffer
