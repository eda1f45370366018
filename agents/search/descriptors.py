"""Reading descriptors from last observations, with a message for any that is of no use."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.core.features import Feature
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import leaves

MOST = 4096  # numbers in one descriptor or view
SAMPLES = 200  # of the observation space


def vector(value: Any) -> Any:
    """Join any nest of numbers, on the host or in compiled code."""
    if isinstance(value, np.ndarray):
        return value.astype(np.float64).ravel()
    if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(value)):
        return jax.numpy.concatenate([jax.numpy.ravel(part) for part in jax.tree.leaves(value)])
    return np.concatenate([np.ravel(part) for part in jax.tree.leaves(value)]).astype(np.float64)


@dataclasses.dataclass(frozen=True)
class Entries:
    """The descriptor that picks entries of the flattened observation."""

    indices: tuple[int, ...]
    traceable = True

    def __call__(self, obs: Any) -> Any:
        if max(self.indices) >= len(entries := vector(obs)):
            raise ShapingError(
                f"The observation has {len(entries)} entries. Give descriptor indices below that."
            )
        return entries[np.array(self.indices)]

    def __str__(self) -> str:
        return str(list(self.indices))


@dataclasses.dataclass
class Describer:
    """Calls a user's ``function``, which is the setting ``role``, on each observation."""

    role: str
    function: Callable[[Any], Any]
    size: int | None = None

    def __call__(self, observations: Sequence[Any]) -> np.ndarray:
        rows = [self._feature.read(obs, {}) for obs in observations]
        self.size = len(rows[0]) if self.size is None else self.size
        if other := {len(row) for row in rows} - {self.size}:
            raise self._fault(f"gave {self.size} numbers, and then {min(other)}", "a fixed number")
        if not 0 < self.size <= MOST:
            raise self._fault(f"gave {self.size:,} numbers", f"between 1 and {MOST:,}")
        if not np.isfinite(table := np.array(rows)).all():
            row, entry = np.argwhere(~np.isfinite(table))[0]
            raise self._fault(f"gave {table[row, entry]} in entry {entry}", "finite numbers")
        return table

    def over(self, space: Space[Any]) -> np.ndarray | None:
        """Return its values at the corners of ``space`` and at samples, if it accepts those."""

        def corner(side: str) -> Any:
            return jax.tree.map(
                lambda part: getattr(part, side) if isinstance(part, spaces.Box) else part.sample(),
                leaves(space),
            )

        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            space.seed(0)
            tried = [corner("low"), corner("high"), *(space.sample() for _ in range(SAMPLES))]
            return np.array([self._feature.read(obs, {}) for obs in tried]).reshape(len(tried), -1)
        return None

    def require_variety(self, first: np.ndarray, possible: np.ndarray | None) -> None:
        """Refuse a constant function. One that no policy has changed yet gets a warning."""
        if np.ptp(first, axis=0).any():
            return
        if possible is None or (possible == first[0]).all():
            raise self._fault("is constant", "something that tells episodes apart")
        warnings.warn(
            f"The {self.role} was the same after every random policy, so the search is blind "
            "until one changes it. Include something that the agent moves easily."
        )

    @property
    def _feature(self) -> Feature:
        return Feature(self.function, vector)

    def _fault(self, what: str, wanted: str) -> ShapingError:
        name = getattr(self.function, "__qualname__", self.function)
        return ShapingError(f"The {self.role} {name} {what}. Have it return {wanted}.")
