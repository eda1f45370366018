"""The steps of a Minari dataset, encoded as the agent's are."""

import dataclasses
import functools
import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.storage import archives, demonstrations
from shaping.storage.steps import MOST_BYTES, Steps, fitting
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format
from shaping.utils.moments import is_present
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding, default_encoding, leaves, outline, rows, zeros

FORMAT = 1
MOST_STEPS, MOST_EPISODES = 2**14, 1000
MOST_BYTES_OF_EPISODES = 2**28
_WITHOUT = "Set actions=false to learn from the observations alone."
_NEEDED = "This method cannot do without the actions."


@dataclasses.dataclass(frozen=True, eq=False)
class RecordedSteps:
    steps: Steps

    def __eq__(self, other: object) -> bool:
        """Equal samples share their compiled programs."""
        return isinstance(other, RecordedSteps) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @functools.cached_property
    def _digest(self) -> bytes:
        return hashlib.blake2b(b"".join(map(np.ndarray.tobytes, self._arrays))).digest()

    @property
    def _arrays(self) -> list[np.ndarray]:
        return jax.tree.leaves(self.steps)

    def save(self, path: Path) -> None:
        numbered = {str(place): array for place, array in enumerate(self._arrays)}
        archives.save(path, {"expert": numbered}, {"expert": {"format": FORMAT}})

    @classmethod
    def load(cls, path: Path, observations: Space[Any], actions: Space[Any]) -> Self:
        archive = archives.load(path)
        check_format(path, archive.document["expert"]["format"], FORMAT)
        arrays, layout = archive.under("expert"), Steps.blank(observations, actions, 1)
        ordered = [arrays[str(place)] for place in range(len(arrays))]
        return cls(jax.tree.unflatten(jax.tree.structure(layout), ordered))

    @classmethod
    def sample(
        cls, path: Path, raw: Space[Any], encoding: Encoding, actions: Space[Any], acts: bool
    ) -> Self:
        """Take evenly spaced steps of evenly spaced episodes, one episode at a time.

        ``raw`` is the task's observation space. Unless ``acts``, the actions are left blank.
        """
        with demonstrations.opened(path) as store:
            chosen = range(0, store.total_episodes, -(-store.total_episodes // MOST_EPISODES))
            total = store.total_steps * len(chosen) / store.total_episodes
            share = min(MOST_STEPS, fitting(encoding.space, MOST_BYTES)) / max(total, 1)
            reader = _Reader(path, raw, encoding, actions, acts, _WITHOUT)
            return cls(reader.read(store, chosen, min(share, 1)))

    @classmethod
    def episodes(cls, path: Path, raw: Space[Any], encoding: Encoding, actions: Space[Any]) -> Self:
        """Take whole episodes, with their actions: all of them, or as many as fit."""
        with demonstrations.opened(path) as store:
            stride = -(-store.total_steps // fitting(encoding.space, MOST_BYTES_OF_EPISODES))
            if stride > 1:
                warnings.warn(f"{path} is large, so only one episode in {stride} is used.")
            chosen = range(0, store.total_episodes, max(stride, 1))
            return cls(_Reader(path, raw, encoding, actions, True, _NEEDED).read(store, chosen, 1))


@dataclasses.dataclass(frozen=True)
class _Reader:
    """``otherwise`` is what to tell a user whose actions are of no use."""

    path: Path
    raw: Space[Any]
    encoding: Encoding
    actions: Space[Any]
    acts: bool
    otherwise: str

    def read(self, store: Any, chosen: range, share: float) -> Steps:
        _require_the_same("observations", self.path, store.observation_space, self.raw)
        if self.acts:
            _require_the_same(
                "actions", self.path, store.action_space, self.actions, self.otherwise
            )
        # The offsets differ, or episodes of one length would all lose the same steps.
        offsets = np.random.default_rng(0).random(len(chosen))
        pairs = zip(store.get_episodes(chosen), offsets, strict=True)
        each = [self._steps(episode, share, offset) for episode, offset in pairs]
        steps: Steps = jax.tree.map(lambda *parts: np.concatenate(parts), *filter(None, each))
        if self.acts and not any(np.any(x) for x in jax.tree.leaves(steps.action)):
            raise ShapingError(
                f"Every action in {self.path} is zero, as if none was recorded. {self.otherwise}"
            )
        return steps

    def _steps(self, episode: Mapping[str, Any], share: float, offset: float) -> Steps | None:
        where, length = f"Episode {episode['id']} in {self.path}", len(episode["terminations"])
        seen = rows(episode["observations"], length + 1)
        taken = rows(episode["actions"], length) if self.acts else [zeros(self.actions)] * length
        if not length or (len(seen), len(taken)) != (length + 1, length):
            raise ShapingError(
                f"{where} has no steps, or lacks an observation. Record one more observation than "
                "actions, as Minari's DataCollector does."
            )
        kept = np.flatnonzero(np.diff(np.floor(share * np.arange(length + 1) + offset)))
        if not len(kept):
            return None
        obs, next_obs = (self.encoding.encode([seen[t] for t in kept + shift]) for shift in (0, 1))
        action = self._checked(
            where, default_encoding(self.actions).encode([taken[t] for t in kept])
        )
        ended, later = np.asarray(episode["terminations"], bool)[kept], np.arange(len(kept))[::-1]
        valid, reward = np.ones(len(kept), bool), np.asarray(episode["rewards"], np.float32)[kept]
        steps = Steps(obs, action, next_obs, ended, valid, later.astype(np.int32), reward)
        return jax.tree.map(np.asarray, steps)

    def _checked(self, where: str, action: Tree) -> Tree:
        space = self.actions
        if not all(is_present(x).all() for x in jax.tree.leaves(action)):
            raise ShapingError(f"{where} has a NaN or infinite action. {self.otherwise}")
        is_choice = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        if self.acts and is_choice and not all(map(space.contains, action)):
            raise ShapingError(f"{where} has an action outside {space}. {self.otherwise}")
        # As the environment would.
        return action.clip(space.low, space.high) if isinstance(space, spaces.Box) else action


def _require_the_same(
    what: str, path: Path, theirs: Space[Any], ours: Space[Any], otherwise: str = ""
) -> None:
    one, other = (default_encoding(space).space for space in (theirs, ours))
    if outline(one) != outline(other) or any(
        map(_bounds_differ, *(jax.tree.leaves(leaves(s)) for s in (one, other)))
    ):
        raise ShapingError(
            f"The demonstrations in {path} have the {what} {one}, and this task has {other}. "
            f"Record them on this task, with the same wrappers. {otherwise}".strip()
        )


def _bounds_differ(one: Space[Any], other: Space[Any]) -> bool:
    """Versions of a task write "no bound" in different ways, so only real bounds count."""
    if not (isinstance(one, spaces.Box) and isinstance(other, spaces.Box)):
        return False
    theirs, ours = (np.array([box.low, box.high], float) for box in (one, other))
    real = np.maximum(abs(theirs), abs(ours)) < 1e30
    return not np.allclose(theirs[real], ours[real], rtol=1e-3)
