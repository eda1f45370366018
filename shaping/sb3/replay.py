"""Replay whose shaping is that of the present shaper, not of the moment when a step was stored."""

from typing import Any

import jax
import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv

from shaping.core import upgrades
from shaping.runtime.rescoring import ScoreInputs
from shaping.sb3.pickling import from_plain, to_plain
from shaping.sb3.requirements import checked_requirements
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Size, checked
from shaping.wrappers.sb3_access import own_step_shaper
from shaping.wrappers.step_shaper import StepShaper


def recompute_in_replay(model: Any, n_steps: int | None = None) -> None:
    """Make an off-policy model recompute the shaping of each step that it samples.

    Call it before ``learn``, and again after ``load`` or ``load_replay_buffer``.

    Args:
        n_steps: The length of the returns, by default the model's. Here it works with Dict
            observations too.
    """
    checked_requirements(model)
    old, step_shaper = getattr(model, "replay_buffer", None), _step_shaper_of(model.get_env())
    restore_buffer(old)
    if not isinstance(old, ShapedReplayBuffer):
        if type(old) not in (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer):
            raise ShapingError(
                "Only stable-baselines3's own replay buffers can recompute rewards. "
                "With an on-policy algorithm or a buffer of your own, leave out this call."
            )
        assert old
        if old.size() or old.optimize_memory_usage:
            raise ShapingError(
                "Call recompute_in_replay before any learning, and without optimize_memory_usage."
            )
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
        model.replay_buffer.n_steps = checked("n_steps", n_steps, Size)
    model.replay_buffer.connect(step_shaper, model.gamma)


def restore_buffer(loaded: Any) -> None:
    """If ``loaded`` is a shaped buffer that was saved as a plain one, turn it back, in place."""
    if isinstance(loaded, ReplayBuffer) and "shaping_inputs" in vars(loaded):
        loaded.__class__ = _shaped_class(loaded)
        loaded.inputs = ScoreInputs.from_tree(from_plain(vars(loaded).pop("shaping_inputs")))


def _shaped_class(buffer: Any) -> type:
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


class ShapedReplayBuffer(ReplayBuffer):  # type: ignore[misc]
    """``rewards`` holds the task's rewards, and ``inputs`` what the shaper needs to add its own."""

    n_steps: int
    gamma: float
    step_shaper: StepShaper | None = None
    _kind: str | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.inputs = ScoreInputs(self.buffer_size)

    def connect(self, step_shaper: StepShaper, gamma: float) -> None:
        kind = (method := step_shaper.stateful.method).traits().stored_as
        if self._kind and not upgrades.identifies(self._kind, method):
            raise ShapingError(f"This buffer was filled by {self._kind}. Wrap with that method.")
        self.step_shaper, self.gamma, self._kind, self._calls = step_shaper, gamma, kind, -1

    def __reduce__(self) -> Any:
        """Pickle as stable-baselines3's own buffer, so that the file names no class of ours."""
        plain = DictReplayBuffer if isinstance(self, DictReplayBuffer) else ReplayBuffer
        state = {k: v for k, v in vars(self).items() if k not in ("inputs", "step_shaper")}
        return object.__new__, (plain,), state | {"shaping_inputs": to_plain(self.inputs.as_tree())}

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        step_shaper = self._connected()
        if step_shaper.calls in (0, self._calls):
            raise ShapingError("After set_env, call shaping.sb3.recompute_in_replay(model) again.")
        self._calls = step_shaper.calls
        transition, record, given = step_shaper.latest
        if not np.allclose(reward, given, rtol=1e-5, atol=1e-7):
            raise ShapingError(
                "A wrapper outside shaping.wrap changes the reward, and recomputing would lose "
                "that. Move it inside, or use VecNormalize."
            )
        self.inputs.add(self.pos, step_shaper.stateful, transition, record)
        super().add(obs, next_obs, action, transition.reward, done, infos)

    def _get_samples(self, batch_inds: np.ndarray, env: Any = None) -> Any:
        step_shaper, ahead = self._connected(), np.arange(self.n_steps)
        envs = np.random.randint(self.n_envs, size=len(batch_inds))
        window = (batch_inds[:, None] + ahead) % self.buffer_size, envs[:, None]
        # A return stops at an episode's end, and at the newest step.
        stops = (self.dones[window] > 0) | (window[0] == (self.pos - 1) % self.buffer_size)
        last = np.argmax(stops | (ahead == ahead[-1]), axis=1)

        flat = (part.ravel() for part in np.broadcast_arrays(*window))
        bonuses = self.inputs.score(step_shaper.stateful, *flat).reshape(stops.shape)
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

    def _connected(self) -> StepShaper:
        if not self.step_shaper:
            raise ShapingError("After loading, call shaping.sb3.recompute_in_replay(model) again.")
        return self.step_shaper


class ShapedDictReplayBuffer(ShapedReplayBuffer, DictReplayBuffer):  # type: ignore[misc]
    """For Dict observations."""
