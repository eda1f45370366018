"""The other runs and files that a run reads. It keeps copies, since the originals may change."""

import dataclasses
import functools
import shutil
import warnings
from collections.abc import Callable, Mapping
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, Self

from agents.interface import Policy
from envs import catalog
from experiments.runs import agent_config, directories
from experiments.runs.reached_code import digest
from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.files import replacing


@dataclasses.dataclass(frozen=True, eq=False)
class StoredRun:
    """A run as it was when it was read: its config, and one checkpoint or snapshot.

    Attributes:
        sources: The runs and files that its learned reward needs, once that has been loaded.
    """

    path: Path
    folder: Path
    config: dict[str, Any]
    archive: archives.Archive
    sources: dict[str, "StoredRun | Path"] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        """``path`` is a run's directory, or a file in its snapshots or checkpoints."""
        is_file = (path := path.expanduser()).suffix == ".npz" and path.is_file()
        directory = directories.RunDirectory(path.absolute().parents[1] if is_file else path)
        config = directory.read_single_config()
        archive = directory.checkpoint(path) if is_file else directory.latest_checkpoint()
        arrays = directories.for_playing(archive.arrays)
        return cls(path, directory.path, config, dataclasses.replace(archive, arrays=arrays))

    def policy(self) -> Policy:
        settings, _ = agent_config.resolve(self.config["agent"])
        return agent_config.load_policy(settings, catalog.find(**self.config["env"]), self.archive)

    @functools.cached_property
    def value(self) -> Callable[[Any], Any]:
        if directories.SEARCH in self.config:
            raise ShapingError(f"{self.path} is a search, which trains no critic. Name a run.")
        if (policy := self.policy()).has_memory:
            raise ShapingError(
                f"The critic in {self.path} has memory, so it is not a function of one "
                "observation. Use a run with a feed-forward policy."
            )
        if self.config["shaping"]["name"] != "none" or self.config["task_weight"] != 1:
            warnings.warn(
                f"The critic in {self.path} values that run's shaped reward, not the task's alone. "
                "It is a sound potential, but may guide poorly. An unshaped run's critic guides "
                "best.",
                stacklevel=4,
            )
        return policy.value

    def copy_to(self, path: Path) -> None:
        """Write a run directory. Its config is written last, to mark the copy as complete."""
        if not (copy := directories.RunDirectory(path)).config_file.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            copy.save_checkpoint(self.archive.arrays, self.archive.document)
            keep(self.sources, path)
            copy.write_config(self.config)


class SourceReader:
    """Reads the runs and files that settings name, or their copies in the run directory ``folder``.

    Attributes:
        found: What it has read, by absolute name.
        originals: The path of each original file, by the path of its copy.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.found: dict[str, StoredRun | Path] = {}
        self.originals: dict[str, str] = {}

    def run(self, typed: str) -> tuple[str, StoredRun]:
        """Return ``run:DIR`` with an absolute path, and that run."""
        path = Path(typed.removeprefix("run:")).expanduser().absolute()
        name = f"run:{path}"
        path = self._copy_of(name, "config.yaml") or path
        saved = [file.stat().st_mtime_ns for file in (path, *path.glob("*/*.npz")) if file.exists()]
        self.found[name] = run = _read(path, max(saved, default=0))
        return name, run

    def file(self, typed: str) -> str:
        name = str(path := Path(typed).expanduser().absolute())
        path = (self._copy_of(name) or path).absolute()
        self.found[name], self.originals[str(path)] = path, name
        return str(path)

    def loaded(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Load each ``phi=run:DIR``. In ``settings``, its path becomes absolute, for the config."""
        loaded = {k: self.loaded(v) if isinstance(v, dict) else v for k, v in settings.items()}
        if str(settings.get("phi")).startswith("run:"):
            settings["phi"], run = self.run(settings["phi"])
            loaded["phi"] = run.value
        path = settings.get("captions")
        if isinstance(path, str) and (self._copy_of(path) or isfile(expanduser(path))):
            loaded["captions"] = self.file(path)
        return loaded

    def _copy_of(self, name: str, inside: str = "") -> Path | None:
        """Return the copy if there is one. That of a run must have the file ``inside``."""
        copy = self._folder and _copy_path(name, self._folder)
        return copy if copy and (copy / inside).is_file() else None


def keep(sources: Mapping[str, StoredRun | Path], folder: Path) -> None:
    """Copy ``sources`` into the run directory ``folder``, unless they are there already."""
    for name, source in sources.items():
        copy = _copy_path(name, folder)
        if isinstance(source, StoredRun):
            source.copy_to(copy)
        elif source.is_file() and not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            with source.open("rb") as original, replacing(copy) as file:
                shutil.copyfileobj(original, file)


def _copy_path(name: str, folder: Path) -> Path:
    prefix = digest(name.encode(errors="backslashreplace"))
    return folder / "sources" / f"{prefix}-{Path(name).name[-60:]}"


@functools.lru_cache(4)  # a sweep would compile each new copy again
def _read(path: Path, last_saved: int) -> StoredRun:
    return StoredRun.read(path)
