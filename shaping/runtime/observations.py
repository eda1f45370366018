"""From what environments return, to batches of arrays that share no memory with them."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from shaping.core.contract import Transition
from shaping.core.features import Feature
from shaping.utils.errors import ShapingError, first_line, prefixing
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

Raw: TypeAlias = tuple[Any, Mapping[str, Any]]  # one environment's observation and info

_UNCHANGING = int, float, np.generic, str


def snapshot(value: Any) -> Any:
    """Return ``value`` as it is now, whatever an environment later does to it in place."""
    if isinstance(value, _UNCHANGING):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    return copy.deepcopy(value)


def info_snapshot(info: Any) -> Any:
    """The same for the arrays and containers of an ``info``, whose other objects may not copy."""
    if type(info) is np.ndarray:
        return info.copy()
    if isinstance(info, dict):
        return {key: info_snapshot(value) for key, value in info.items()}
    if type(info) in (list, tuple):
        return type(info)(map(info_snapshot, info))
    return info.copy() if isinstance(info, np.ndarray | set) else info


def one_reward(reward: Any) -> float:
    """Return an environment's reward, which may be an array of one number."""
    if isinstance(reward, float):
        return float(reward)
    try:
        return float(reward.item() if hasattr(reward, "item") else np.asarray(reward).item())
    except (TypeError, ValueError, RuntimeError) as error:
        raise ShapingError(
            f"The environment's reward is {reward!r} ({first_line(error)}). Return a single number."
        ) from error


def rewards(batch: Any, size: int) -> np.ndarray:
    """Return a vector environment's rewards as a new ``float64[size]``."""
    if isinstance(batch, np.ndarray) and batch.shape == (size,):
        return batch.astype(np.float64)
    return np.array([*map(one_reward, batch)])


def step_on_a_copy(env: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """Step one environment, and leave ``action`` as it was chosen."""
    obs, reward, terminated, truncated, info = env.step(snapshot(action))
    return obs, one_reward(reward), bool(terminated), bool(truncated), info


class ObsBatch(NamedTuple):
    """Observations ``[B, ...]`` as arrays, with the shaper's features of them."""

    obs: Tree
    features: Tree


class StepOutcome(NamedTuple):
    """The rest of a step, with an entry for each environment."""

    action: Any
    reward: Any
    terminated: Any
    truncated: Any

    def transition(
        self, before: ObsBatch, after: ObsBatch, actions: Encoding, valid: Any
    ) -> Transition:
        """Return the step as arrays."""
        reward: Any = np.array(self.reward, np.float32)
        terminated, truncated = np.array([self.terminated, self.truncated], bool)
        parts = actions.encode(self.action), reward, after.obs, terminated, truncated, valid
        return Transition(before.obs, *parts, before.features, after.features)


class FeatureReader:
    """Follows ``size`` environments. Each call renews the rows that it names, in a new batch.

    Attributes:
        info_keys: The entries of ``info`` that the features read.

    Args:
        first: The number by which messages name the first environment.
    """

    def __init__(
        self, encode: Callable[[Sequence[Any]], Tree], features: Tree, size: int, first: int = 0
    ) -> None:
        self._encode, self._size, self._first = encode, size, first
        self._last_obs: dict[int, Any] = {}
        self._view: ObsBatch | None = None
        self._use(features)

    def with_features(self, features: Tree) -> "FeatureReader":
        """Return a reader that takes this one's place, with other functions for its features."""
        other = copy.copy(self)
        other._use(features)
        return other

    @property
    def view(self) -> ObsBatch:
        if self._view is None:
            raise ShapingError("Call reset() on the wrapped environment first, with no reset_mask.")
        return self._view

    def start(self, raws: Mapping[int, Raw]) -> ObsBatch:
        """Read first observations."""
        return self._renew(raws, None)

    def advance(self, raws: Mapping[int, Raw], outcome: StepOutcome) -> ObsBatch:
        """Read the true successors of a step."""
        return self._renew(raws, outcome)

    def rewind(self, view: ObsBatch) -> None:
        """Go back to an earlier view. Each row must ``start`` before it is read as a transition."""
        self._view = view

    def _use(self, features: Tree) -> None:
        self._features: list[Feature] = jax.tree.leaves(features)
        self._layout: Any = jax.tree.structure(features)
        self._needs_transitions = any(feature.of_transition for feature in self._features)
        self.info_keys = {f.source for f in self._features if isinstance(f.source, str)}

    def _renew(self, raws: Mapping[int, Raw], outcome: StepOutcome | None) -> ObsBatch:
        if not raws:
            return self.view
        rows = sorted(raws)
        try:
            view = self._read(rows, raws, outcome)
        except ShapingError:
            for i in rows if self._size > 1 or self._first else ():  # which one was it?
                with prefixing(f"In environment {self._first + i}"):
                    self._read([i], raws, outcome)
            raise
        if len(rows) < self._size:
            view = jax.tree.map(lambda old, new: _with_rows(old, rows, new), self.view, view)
        if self._needs_transitions:
            self._last_obs |= {i: snapshot(raws[i][0]) for i in rows}
        self._view = view
        return view

    def _read(
        self, rows: list[int], raws: Mapping[int, Raw], outcome: StepOutcome | None
    ) -> ObsBatch:
        obs = self._encode([raws[i][0] for i in rows])
        values = [
            feature.read_all(self._readings(feature, rows, raws, outcome), outcome is None)
            for feature in self._features
        ]
        return ObsBatch(obs, self._layout.unflatten(values))

    def _readings(
        self,
        feature: Feature,
        rows: list[int],
        raws: Mapping[int, Raw],
        outcome: StepOutcome | None,
    ) -> Iterator[Raw]:
        may_change = callable(feature.source) and not getattr(feature.source, "only_reads", False)
        for i in rows:
            subject, info = raws[i]
            if feature.of_transition and outcome:
                action, reward, *endings = (entries[i] for entries in outcome)
                parts = self._last_obs[i], action, reward, subject, *endings, True, (), ()
                subject = Transition(*info_snapshot(parts))
            elif may_change:
                subject = info_snapshot(subject)  # the user's function may change it in place
            yield subject, info


def first_not_finite(raws: Mapping[int, Raw]) -> str:
    """Name the place of a NaN or an infinity among observations, if there is one."""
    for i, (obs, _) in raws.items():
        for path, part in jax.tree.leaves_with_path(obs):
            is_real = isinstance(part, float | np.floating | np.ndarray)
            if is_real and (x := np.asarray(part)).dtype.kind == "f" and not np.isfinite(x).all():
                place = np.argwhere(~np.isfinite(x))[0].tolist()
                entry = f"{jax.tree_util.keystr(path)}{place or ''}"
                return f"In environment {i}, obs{entry} is {x[tuple(place)]}."
    return ""


def _with_rows(old: np.ndarray, rows: list[int], new: np.ndarray) -> np.ndarray:
    result = old.copy()
    result[rows] = new
    return result
