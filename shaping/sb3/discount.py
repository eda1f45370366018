"""Changing the discount of a model, of its buffer and of its shaping together."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from shaping.core.discounting import grown
from shaping.sb3.replay import recompute_in_replay
from shaping.sb3.requirements import checked_requirements
from shaping.utils.settings import Fraction, Size, checked
from shaping.wrappers.sb3_access import ask, is_shaped
from shaping.wrappers.step_shaper import StepShaper


def set_discount(model: Any, gamma: float) -> None:
    """Call this between rollouts. A replay buffer must be one that recomputes its shaping."""
    if is_shaped(model.get_env()):
        ask(model.get_env(), StepShaper.set_discount, gamma)
    buffers = (getattr(model, f"{kind}_buffer", None) for kind in ("rollout", "replay"))
    for part in (model, model.get_vec_normalize_env(), *buffers):
        if part is not None and hasattr(part, "gamma"):
            part.gamma = gamma


class GrowingDiscount(BaseCallback):  # type: ignore[misc]
    """Lets the discount grow from ``initial`` to the model's own, over that many ``steps``.

    The shaping follows it, and so does any replay buffer, which recomputes its shaping.
    """

    def __init__(self, steps: int, initial: float = 0.9) -> None:
        super().__init__()
        self._steps = checked("steps", steps, Size)
        self._initial = checked("initial", initial, Fraction)

    def _on_training_start(self) -> None:
        model = self.model
        # This is saved with the model, whose own discount may then be on its way.
        model.final_gamma = getattr(model, "final_gamma", model.gamma)
        has_replay = getattr(model, "replay_buffer", None) is not None
        if has_replay and is_shaped(model.get_env()) and checked_requirements(model).discounts:
            recompute_in_replay(model)

    def _on_rollout_start(self) -> None:
        progress = self.model.num_timesteps / self._steps
        if (gamma := grown(self._initial, self.model.final_gamma, progress)) != self.model.gamma:
            set_discount(self.model, gamma)

    def _on_step(self) -> bool:
        return True
