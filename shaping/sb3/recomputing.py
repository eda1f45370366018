"""What the replay buffers that recompute the shaping have in common."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from shaping.core import upgrades
from shaping.runtime.rescoring import ScoreInputs
from shaping.sb3.pickling import to_plain
from shaping.utils.errors import ShapingError
from shaping.wrappers.step_shaper import StepShaper


class Recomputing(ReplayBuffer):  # type: ignore[misc]
    """``rewards`` holds the task's rewards, and ``inputs`` what the shaper needs to add its own.

    Attributes:
        plain: The buffer of stable-baselines3 that it extends.
        keeps_actions: Whether ``inputs`` holds the actions as the task got them, and not rescaled.
    """

    plain: ClassVar[type]
    keeps_actions: ClassVar[bool] = False
    inputs: ScoreInputs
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
        state = {k: v for k, v in vars(self).items() if k not in ("inputs", "step_shaper", "env")}
        inputs = {"shaping_inputs": to_plain(self.inputs.as_tree())}
        return object.__new__, (self.plain,), state | inputs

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
        self.inputs.add(self.pos, step_shaper.stateful, transition, record, self.keeps_actions)
        super().add(obs, next_obs, action, transition.reward, done, infos)

    def _connected(self) -> StepShaper:
        if not self.step_shaper:
            raise ShapingError("After loading, call shaping.sb3.recompute_in_replay(model) again.")
        return self.step_shaper
