"""Players that go to one observation and stay there, as an agent does that hovers near a goal."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from shaping.auditing.episodes import AuditedEpisode
from shaping.auditing.fingerprints import point

MAX_STEPS = 5000  # that the model is fitted to
SWEEPS = 200  # of the Riccati recursion


@dataclasses.dataclass(frozen=True)
class LinearModel:
    """``x' = A x + B u + c``, for observations ``x`` in units of ``scale``. Choices are one-hot.

    Attributes:
        pace: Each entry's typical change in a step, as a share of the fastest entry's.
    """

    space: spaces.Discrete | spaces.Box
    scale: np.ndarray
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    pace: np.ndarray

    @classmethod
    def fit(cls, space: Any, scale: np.ndarray, episodes: Sequence[AuditedEpisode]) -> Self:
        steps = [(e, t) for e in episodes for t in range(len(e))]
        steps = steps[:: 1 + len(steps) // MAX_STEPS]
        x = np.array([e.points[t : t + 2] for e, t in steps if e.points is not None]) / scale
        u = np.array([spaces.flatten(space, e.actions[t]) for e, t in steps], float)
        inputs = np.nan_to_num(np.c_[x[:, 0], u, np.ones(len(u))], posinf=0, neginf=0)
        changes = np.nan_to_num(x[:, 1] - x[:, 0], posinf=0, neginf=0)
        weights = np.linalg.lstsq(inputs, changes, rcond=1e-6)[0].T
        a, b, c = np.split(weights, [len(scale), -1], axis=1)
        pace = abs(changes).mean(axis=0)
        pace = np.where(pace > 0, pace / max(pace.max(), 1e-12), 1).clip(1e-3)
        return cls(space, scale, np.eye(len(scale)) + a, b, c[:, 0], pace)


class Regulator:
    """The linear-quadratic regulator for the model's state of rest that is nearest to ``target``.

    A high ``effort``, the cost of acting, makes it approach slowly. A high ``haste`` makes errors
    in slow entries, such as a position, cost more than those in a velocity.
    """

    def __init__(self, model: LinearModel, target: np.ndarray, effort: float, haste: float) -> None:
        self.model, self.target, self.effort, self.haste = model, target, effort, haste
        (size, actions), a, b = model.b.shape, model.a, model.b
        # Least squares, in which being at rest counts far more than being at the target.
        rows = np.r_[1e4 * np.c_[a - np.eye(size), b], np.eye(size, size + actions)]
        rest = np.linalg.lstsq(rows, np.r_[-1e4 * model.c, target / model.scale], rcond=None)[0]
        self._state, self._action = rest[:size], rest[size:]
        cost = errors = np.diag(model.pace**-haste)
        for _ in range(SWEEPS):
            gain = np.linalg.lstsq(effort * np.eye(actions) + b.T @ cost @ b, b.T @ cost @ a)[0]
            cost = np.clip(errors + 0.99 * a.T @ cost @ (a - b @ gain), -1e12, 1e12)
        self._gain, self._cost = gain, cost

    def __call__(self, t: int, obs: Any) -> Any:
        model, space = self.model, self.model.space
        x = np.nan_to_num(point(obs) / model.scale, posinf=0, neginf=0)
        if isinstance(space, spaces.Discrete):
            errors = model.a @ x + model.c - self._state + model.b.T
            return int(space.start + ((errors @ self._cost) * errors).sum(axis=1).argmin())
        action = self._action - self._gain @ (x - self._state)
        return action.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
