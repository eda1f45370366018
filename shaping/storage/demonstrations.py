"""Episodes, with their instructions if they have any, in Minari's format."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import shutil
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import Space, spaces

from shaping.core.words import LONGEST, MISSION
from shaping.utils.errors import ShapingError, first_line, require_extra
from shaping.utils.progress import progress_bar
from shaping.utils.pytree import Tree
from shaping.utils.spaces import default_encoding, is_text, leaves

INSTRUCTION = "instruction"  # its key in an episode's metadata


class RecordedEpisode(NamedTuple):
    """An episode to write, with one more raw observation than it has actions."""

    instruction: str | None
    seed: int
    observations: list[Any]
    actions: list[Any]
    rewards: list[float]
    terminated: bool


@dataclasses.dataclass(frozen=True)
class Demonstrations:
    """Episodes as they are read. The arrays hold all of their steps, end to end.

    Attributes:
        space: The space of ``next_obs``, which holds no text.
        actions: The number of actions.
    """

    space: Space[Any]
    actions: int
    instructions: list[str]
    lengths: np.ndarray
    returns: np.ndarray
    action: np.ndarray
    next_obs: Tree

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def succeeded(self) -> np.ndarray:
        """Which episodes have a positive return. If none has, all count as successes."""
        return (self.returns > 0) | (self.returns <= 0).all()


def choices(space: Space[Any]) -> int:
    if not isinstance(space, spaces.Discrete) or space.start:
        raise ShapingError(
            f"Learning from demonstrations needs Discrete actions from 0, not {space}. "
            "Wrap the environment so that its actions are numbered from 0."
        )
    return int(space.n)


def write(
    path: Path,
    observation_space: Space[Any],
    action_space: Space[Any],
    episodes: Iterable[RecordedEpisode],
    metadata: Mapping[str, Any],
) -> None:
    """Make a dataset. Nothing stands at ``path`` until it is complete."""
    require_extra("language", "minari", "h5py")
    import minari
    from minari.dataset.minari_storage import MinariStorage

    space, pending = _storable(observation_space), iter(episodes)
    # Minari joins a relative path to itself.
    partial = path.absolute().with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # what a killed process left
    try:
        partial.mkdir()
        store = MinariStorage.new(partial / "data", space, action_space, jpeg_encoding=False)
        while batch := list(itertools.islice(pending, 1000)):
            rows = range(store.total_episodes, store.total_episodes + len(batch))
            store.update_episodes(_buffer(space, action_space, episode) for episode in batch)
            if batch[0].instruction is not None:
                store.update_episode_metadata(({INSTRUCTION: e.instruction} for e in batch), rows)
        known = {"dataset_id": path.name, "minari_version": minari.__version__}
        store.update_metadata({**metadata, **known})
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def fingerprint(path: Path) -> str:
    """Hash a dataset's files."""
    total = hashlib.blake2b(digest_size=16)
    for file in sorted(filter(Path.is_file, _data_folder(path).rglob("*"))):
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "blake2b").digest())
    return total.hexdigest()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield a dataset's ``MinariStorage``, and name the dataset if reading it fails."""
    require_extra("language", "minari", "h5py")
    from minari.dataset.minari_storage import MinariStorage

    try:
        if not (store := MinariStorage.read(_data_folder(path))).total_episodes:
            raise ShapingError(f"{path} has no episodes. Record it again.")
        yield store
    except ShapingError:
        raise
    except ImportError as error:
        raise ShapingError(f"Cannot read the dataset in {path}. {first_line(error)}") from error
    except Exception as error:  # Minari, h5py and JSON each have their own
        raise ShapingError(
            f"Cannot read the dataset in {path} ({first_line(error)}). Restore it from a copy, "
            "or collect it again."
        ) from error


def read(path: Path, with_observations: bool = True) -> Demonstrations:
    with opened(path) as store:
        rows, actions = range(store.total_episodes), choices(store.action_space)
        encoding = default_encoding(store.observation_space)
        keep = encoding.convert if with_observations else lambda obs: ()
        metadata = list(store.get_episode_metadata(rows))
        episodes = progress_bar("read", len(rows), "episode", store.get_episodes(rows))
        pairs = zip(episodes, metadata, strict=True)
        each = [_checked(path, *pair, keep, actions) for pair in pairs]
    instructions, returns, action, next_obs = zip(*each, strict=True)
    return Demonstrations(
        encoding.space if with_observations else spaces.Tuple([]),
        actions,
        list(instructions),
        np.array([*map(len, action)]),
        np.array(returns),
        np.concatenate(action).astype(np.int32),
        jax.tree.map(lambda *parts: np.concatenate(parts), *next_obs),
    )


def _checked(
    path: Path,
    episode: Mapping[str, Any],
    metadata: Mapping[str, Any],
    keep: Callable[[Tree], Tree],
    actions: int,
) -> tuple[str, float, np.ndarray, Tree]:
    """Return an episode's instruction, return, actions, and the observation after each."""
    where = f"Episode {episode['id']} in {path}"
    action, rewards = np.ravel(episode["actions"]), episode["rewards"]
    next_obs = jax.tree.map(lambda part: part[1:], keep(episode["observations"]))
    if not len(action) or any(len(part) != len(action) for part in jax.tree.leaves(next_obs)):
        raise ShapingError(
            f"{where} has no steps, or lacks an observation. Record one more observation than "
            "actions, as Minari's DataCollector does."
        )
    if len(action) != len(rewards) or not np.isin(action, range(actions)).all():
        raise ShapingError(
            f"{where} has actions outside its space. Record one integer per step, from 0 to "
            f"{actions - 1}."
        )
    if not np.isfinite(rewards).all():
        raise ShapingError(f"{where} has a NaN or infinite reward. Drop it.")
    return _instruction(where, episode["observations"], metadata), rewards.sum(), action, next_obs


def _data_folder(path: Path) -> Path:
    for folder in (path.expanduser() / "data", path.expanduser()):
        if (folder / "metadata.json").is_file():
            return folder
    raise ShapingError(
        f"{path} holds no Minari dataset. Name the folder that has data/metadata.json; Minari "
        "keeps its own under ~/.minari/datasets."
    )


def _instruction(where: str, obs: Tree, metadata: Mapping[str, Any]) -> str:
    missions = obs.get(MISSION, [None]) if isinstance(obs, dict) else [None]
    text = metadata.get(INSTRUCTION, missions[0])
    if not isinstance(text, str):
        has = "no instruction" if text is None else f"a {type(text).__name__} for an instruction"
        raise ShapingError(
            f"{where} has {has}. Put one text in the episode's metadata as {INSTRUCTION!r}, or in "
            f"its observations as {MISSION!r}."
        )
    if len(text) > LONGEST:
        raise ShapingError(f"{where} has an instruction over {LONGEST:,} characters. Shorten it.")
    return text


def _storable(space: Space[Any]) -> Space[Any]:
    """Minari stores text only in a ``Text`` space, which MiniGrid's missions are not."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _storable(part) for name, part in space.items()})
    return spaces.Text(LONGEST, min_length=0, charset=string.printable) if is_text(space) else space


def _buffer(space: Space[Any], actions: Space[Any], episode: RecordedEpisode) -> Any:
    from minari.data_collector import EpisodeBuffer

    def column(part: Space[Any], *values: Any) -> Any:
        return list(values) if is_text(part) else np.array(values, part.dtype)

    last = np.arange(len(episode.actions)) == len(episode.actions) - 1
    return EpisodeBuffer(
        seed=episode.seed,
        observations=jax.tree.map(column, leaves(space), *episode.observations),
        actions=jax.tree.map(lambda _, *each: np.array(each), leaves(actions), *episode.actions),
        rewards=np.array(episode.rewards),
        terminations=last & episode.terminated,
        truncations=last & (not episode.terminated),
        infos=None,
    )
