"""Run directories."""

import contextlib
import importlib.metadata
import json
import math
import platform
import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import yaml

from agents.search import stored
from experiments.cli.command_line import GROUPS
from shaping.storage import archives
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.files import check_format, reading, write_text
from shaping.utils.pytree import Tree

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
KEPT_CHECKPOINTS = 2
SEARCH = "search"  # the group of settings that only a search's config has
_ONLY_FOR_RESUMING = ("replay", "episodic", "running", "exploration")
_POLICIES = "policies.csv"
_LIBRARIES = (
    *("rl-shaping", "jax", "flax", "optax", "numpy", "gymnasium", "minigrid", "gymnax", "nle"),
    *("minihack", "stable-baselines3", "sb3-contrib", "torch", "transformers"),
    *("sentence-transformers", "openai", "minari", "ribs"),
)


def fresh_path(parent: str, *names: str) -> Path:
    """Return a name under ``parent`` that no other command will choose."""
    parts = [*names, time.strftime("%Y%m%d-%H%M%S"), secrets.token_hex(2)]
    return Path(parent, re.sub(r"[^\w+-]", "_", "-".join(parts)))


def title(config: Mapping[str, Any]) -> str:
    return " ".join(f"{group}={config[group]['name']}" for group in GROUPS)


def require_unused(path: Path) -> None:
    """Refuse an ``out=`` at which anything could be overwritten."""
    if (path / "config.yaml").exists():
        raise ShapingError(
            f"{path} holds another run. Continue it with resume={path}, or choose another out=."
        )
    if path.exists() and (not path.is_dir() or any(f.name != ".lock" for f in path.iterdir())):
        raise ShapingError(f"{path} is not an empty folder. Choose another out=.")


def new_file(path: Path) -> Path:
    """Refuse an ``out=`` that would overwrite a file, or that could not be written at the end."""
    if (path := path.expanduser()).exists() or not path.parent.is_dir():
        raise ShapingError(f"{path} exists, or its folder does not. Choose another out=.")
    return path


def for_playing(arrays: dict[str, Tree]) -> dict[str, Tree]:
    """Leave out the parts of a checkpoint that only a resumed run needs."""
    return {k: part for k, part in arrays.items() if k.partition("/")[0] not in _ONLY_FOR_RESUMING}


def versions(*more: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES + more:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def write_json(path: Path, data: dict[str, Any]) -> None:
    """JSON has no NaN and no infinity, so those become null."""
    write_text(path, json.dumps(_finite(data), indent=2, allow_nan=False) + "\n")


class RunDirectory:
    """The files of one run. ``DIR/policy-N`` stands for a search, with that policy as its own.

    Attributes:
        given: The path as it was given.
    """

    def __init__(self, path: Path) -> None:
        self.path = self.given = path.expanduser()
        self._policy: int | None = None
        match = re.fullmatch(r"policy-(\d+)", path.name)
        if match and not self.path.exists() and self.path.with_name(_POLICIES).exists():
            self.path, self._policy = self.path.parent, int(match[1])
        self.policies_file = self.path / _POLICIES
        self.config_file = self.path / "config.yaml"
        self.summary_file = self.path / "summary.json"
        self._checkpoints = self.path / "checkpoints"
        self.best_file = self._checkpoints / "best.npz"
        self._lock = filelock.FileLock(self.path / ".lock")

    def members(self, seeds: Sequence[int]) -> dict[int, "RunDirectory"]:
        """Return each seed's directory: this one, or one inside it if there are several."""
        if len(seeds) == 1:
            return {seeds[0]: self}
        return {seed: RunDirectory(self.path / f"seed-{seed}") for seed in seeds}

    def stored_members(self) -> dict[int, "RunDirectory"]:
        config = self.read_config()
        return self.members(range(first := config.get("seed", 0), first + config.get("seeds", 1)))

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock if this process is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ShapingError(
                f"Another process is running in {self.path}. Stop it first. If none is alive, on "
                f"any machine, delete {self._lock.lock_file}."
            ) from None
        except (OSError, NotImplementedError) as error:
            raise ShapingError(
                f"Cannot lock {self._lock.lock_file} ({first_line(error)}). Use a folder that you "
                "can write to, on a file system with locks, such as a local disk. If no run is "
                "alive there, deleting that file may help."
            ) from error
        with held:
            yield

    def write_config(self, config: dict[str, Any]) -> None:
        whole = {"format": FORMAT, **config, "versions": versions()}
        write_text(self.config_file, yaml.safe_dump(whole, sort_keys=False))
        method = config["shaping"]
        for name, settings in [(method["name"], method), *method.items()]:
            if isinstance(settings, dict) and isinstance(settings.get("code"), str):
                copy = self.path / (re.sub(r"\W", "_", name) + ".py")  # for people to read and edit
                if not copy.exists():
                    write_text(copy, settings["code"])

    def read_config(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            raise ShapingError(f"{self.path} holds no run. Name the folder that has a config.yaml.")
        with reading(self.config_file):
            config = dict(yaml.safe_load(self.config_file.read_bytes()))
            version = int(config.pop("format"))
            check_format(self.config_file, version, FORMAT)
            for group in GROUPS:
                config[group]["name"] = str(config[group]["name"])
        config.pop("versions", None)
        return config

    def read_single_config(self) -> dict[str, Any]:
        """Do ``read_config``, but refuse a directory of several seeds."""
        config = self.read_config()
        if config.get("seeds", 1) != 1:
            one = self.path / f"seed-{config.get('seed', 0)}"
            raise ShapingError(f"{self.path} holds several seeds. Name one, such as {one}.")
        return config

    def read_summary(self) -> dict[str, Any] | None:
        """Return the summary, if the run has finished."""
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            return dict(json.loads(self.summary_file.read_bytes()))
        return None

    def read_metrics(self) -> "pd.DataFrame":
        import pandas as pd  # training need not wait for this

        with reading(file := self.path / "metrics.csv", "Restore it as the run wrote it."):
            return pd.read_csv(file, dtype=float).astype({"step": int})

    def save_checkpoint(self, arrays: Tree, document: dict[str, Any]) -> None:
        _save_in(self._checkpoints, arrays, document)
        unfinished = self._checkpoints.glob(".*.partial")
        for old in [*self._checkpoint_files()[:-KEPT_CHECKPOINTS], *unfinished]:
            old.unlink()

    def save_snapshot(self, arrays: Tree, document: dict[str, Any]) -> None:
        _save_in(self.path / "snapshots", for_playing(arrays), document)

    def save_best(self, arrays: Tree, document: dict[str, Any]) -> None:
        archives.save(self.best_file, arrays, document)

    def snapshot_files(self) -> list[Path]:
        return sorted(self.path.glob("snapshots/step-*.npz"))

    def latest_checkpoint(self) -> archives.Archive:
        files = self._checkpoint_files()
        if not files:
            raise ShapingError(
                f"{self._checkpoints} holds no checkpoint. Restore it, or start a new run."
            )
        other = f"move it aside to go back to {files[-2].name}" if files[1:] else "start a new run"
        return self.checkpoint(files[-1], f"Restore it from a copy, or {other}.")

    def checkpoint(self, file: Path, *remedy: str) -> archives.Archive:
        archive = archives.load(file, *remedy)
        is_search = stored.POLICY in archive.document
        return stored.with_policy(archive, self._policy) if is_search else archive

    def _checkpoint_files(self) -> list[Path]:
        return sorted(self._checkpoints.glob("step-*.npz"))


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [*map(_finite, data)]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def _save_in(folder: Path, arrays: Tree, document: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    archives.save(folder / f"step-{document['steps']:013}.npz", arrays, document)
