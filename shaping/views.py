"""From what environments return, to batches of arrays that share no memory with them."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from shaping.contract import Transition, Tree
from shaping.errors import ShapingError
from shaping.features import Feature
from shaping.spaces import Encoding

Raw: TypeAlias = tuple[Any, Mapping[str, Any]]  # one environment's observation and info


class View(NamedTuple):
    """Observations ``[B, ...]`` as arrays, with the shaper's features of them."""

    obs: Tree
    features: Tree


class Outcome(NamedTuple):
    """The rest of a step, with an entry for each environment."""

    action: Any
    reward: Any
    terminated: Any
    truncated: Any

    def transition(self, before: View, after: View, actions: Encoding, valid: Any) -> Transition:
        """Return the step as arrays."""
        reward: Any = np.array(self.reward, np.float32)
        terminated, truncated = np.array([self.terminated, self.truncated], bool)
        parts = actions.encode(self.action), reward, after.obs, terminated, truncated, valid
        return Transition(before.obs, *parts, before.features, after.features)


class Reader:
    """Follows ``size`` environments. Each call renews the rows that it names, in a new ``View``."""

    def __init__(self, encode: Callable[[Sequence[Any]], Tree], features: Tree, size: int) -> None:
        self._encode, self._size = encode, size
        self._features: list[Feature] = jax.tree.leaves(features)
        self._layout: Any = jax.tree.structure(features)
        self._needs_transitions = any(feature.of_transition for feature in self._features)
        self._last_obs: dict[int, Any] = {}
        self._view: View | None = None

    @property
    def info_keys(self) -> set[str]:
        return {feature.source for feature in self._features if isinstance(feature.source, str)}

    @property
    def view(self) -> View:
        if self._view is None:
            raise ShapingError("Call reset() on the wrapped environment first, with no reset_mask.")
        return self._view

    def start(self, raws: Mapping[int, Raw]) -> View:
        """Read first observations."""
        return self._renew(raws, None)

    def advance(self, raws: Mapping[int, Raw], outcome: Outcome) -> View:
        """Read the true successors of a step."""
        return self._renew(raws, outcome)

    def _renew(self, raws: Mapping[int, Raw], outcome: Outcome | None) -> View:
        if not raws:
            return self.view
        rows = sorted(raws)
        values = [
            feature.read_all(self._readings(feature, rows, raws, outcome), outcome is None)
            for feature in self._features
        ]
        view = View(self._encode([raws[i][0] for i in rows]), self._layout.unflatten(values))
        if len(rows) < self._size:
            view = jax.tree.map(lambda old, new: _with_rows(old, rows, new), self.view, view)
        if self._needs_transitions:
            self._last_obs |= {i: copy.deepcopy(raws[i][0]) for i in rows}
        self._view = view
        return view

    def _readings(
        self, feature: Feature, rows: list[int], raws: Mapping[int, Raw], outcome: Outcome | None
    ) -> Iterator[Raw]:
        for i in rows:
            subject, info = raws[i]
            if feature.of_transition and outcome:
                action, reward, *endings = (entries[i] for entries in outcome)
                parts = self._last_obs[i], action, reward, subject, *endings, True, (), ()
                subject = Transition(*parts)
            yield subject, info


def _with_rows(old: np.ndarray, rows: list[int], new: np.ndarray) -> np.ndarray:
    result = old.copy()
    result[rows] = new
    return result
