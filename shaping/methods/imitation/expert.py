"""A sample of a Minari dataset's steps, encoded as the agent's are."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.methods.imitation.steps import Steps
from shaping.storage import archives, demonstrations
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format
from shaping.utils.moments import is_present
from shaping.utils.spaces import Encoding, default_encoding, leaves, outline, rows, zeros

FORMAT = 1
MOST_STEPS, MOST_EPISODES = 2**14, 1000
_WITHOUT = "Set actions=false to learn from the observations alone."


@dataclasses.dataclass(frozen=True, eq=False)
class Expert:
    steps: Steps

    def __eq__(self, other: object) -> bool:
        """Equal samples share their compiled programs."""
        return isinstance(other, Expert) and self._digest == other._digest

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
    def read(
        cls, path: Path, raw: Space[Any], encoding: Encoding, actions: Space[Any], acts: bool
    ) -> Self:
        """Take evenly spaced steps of evenly spaced episodes, one episode at a time.

        ``raw`` is the task's observation space. Unless ``acts``, the actions are left blank.
        """
        with demonstrations.opened(path) as store:
            _require_the_same("observations", path, store.observation_space, raw)
            if acts:
                _require_the_same("actions", path, store.action_space, actions, _WITHOUT)
            chosen = range(0, store.total_episodes, -(-store.total_episodes // MOST_EPISODES))
            total = store.total_steps * len(chosen) / store.total_episodes
            share = min(1, len(Steps.blank(encoding.space, actions, MOST_STEPS)) / max(total, 1))
            # The offsets differ, or episodes of one length would all lose the same steps.
            offsets = np.random.default_rng(0).random(len(chosen))
            each = [
                _sample(path, episode, share, offset, encoding, actions, acts)
                for episode, offset in zip(store.get_episodes(chosen), offsets, strict=True)
            ]
        steps = jax.tree.map(lambda *parts: np.concatenate(parts), *filter(None, each))
        if acts and not any(np.any(x) for x in jax.tree.leaves(steps.action)):
            raise ShapingError(
                f"Every action in {path} is zero, as if none was recorded. {_WITHOUT}"
            )
        return cls(steps)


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


def _sample(
    path: Path,
    episode: Mapping[str, Any],
    share: float,
    offset: float,
    encoding: Encoding,
    actions: Space[Any],
    acts: bool,
) -> Steps | None:
    where, length = f"Episode {episode['id']} in {path}", len(episode["terminations"])
    seen = rows(episode["observations"], length + 1)
    taken = rows(episode["actions"], length) if acts else [zeros(actions)] * length
    if not length or (len(seen), len(taken)) != (length + 1, length):
        raise ShapingError(
            f"{where} has no steps, or lacks an observation. Record one more observation than "
            "actions, as Minari's DataCollector does."
        )
    if not len(kept := np.flatnonzero(np.diff(np.floor(share * np.arange(length + 1) + offset)))):
        return None
    obs, next_obs = (encoding.encode([seen[t] for t in kept + shift]) for shift in (0, 1))
    action = default_encoding(actions).encode([taken[t] for t in kept])
    if not all(is_present(x).all() for x in jax.tree.leaves(action)):
        raise ShapingError(f"{where} has a NaN or infinite action. {_WITHOUT}")
    is_choice = isinstance(actions, spaces.Discrete | spaces.MultiDiscrete)
    if acts and is_choice and not all(map(actions.contains, action)):
        raise ShapingError(f"{where} has an action outside {actions}. {_WITHOUT}")
    if isinstance(actions, spaces.Box):  # as the environment would
        action = action.clip(actions.low, actions.high)
    ended, later = np.asarray(episode["terminations"], bool)[kept], np.arange(len(kept))[::-1]
    steps = Steps(obs, action, next_obs, ended, np.ones(len(kept), bool), later.astype(np.int32))
    return jax.tree.map(np.asarray, steps)
