"""Run directories, and the policies in them."""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
import secrets
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
import yaml

from agents.interface import Policy
from experiments import agent_config, run_config
from shaping import storage
from shaping.combinators import Member
from shaping.contract import Spec, Tree
from shaping.driver import first_state
from shaping.errors import ShapingError, first_line
from shaping.learned.frozen import Frozen, Learned

FORMAT = 1
KEPT_CHECKPOINTS = 2
_ONLY_FOR_RESUMING = ("replay", "episodic", "running")
_LIBRARIES = (
    *("rl-shaping", "jax", "flax", "optax", "numpy", "gymnasium"),
    *(
        "minigrid",
        "gymnax",
        "nle",
        "minihack",
        "stable-baselines3",
        "sb3-contrib",
        "torch",
        "transformers",
        "sentence-transformers",
        "openai",
        "minari",
    ),
)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Return a run's latest policy, or a snapshot's, with ``reset()`` and ``act(observation)``.

    It takes the raw observations of ``gymnasium.make(id)``, and samples its actions.
    """
    directory, file = _locate(Path(path))
    config = directory.read_single_config()
    task, _ = run_config.resolve_task(config["env"])
    settings, _ = agent_config.resolve(config["agent"])
    archive = storage.load(file) if file else directory.latest_checkpoint()
    return agent_config.load_policy(settings, task, archive)


def load_value(path: str | os.PathLike[str]) -> Callable[[Any], Any]:
    """Return a run's latest critic, frozen, as a function of one raw observation: a potential."""
    policy = load_policy(path)
    if policy.has_memory:
        raise ShapingError(
            f"The critic in {path} has memory, so it is no function of one observation. "
            "Use a run with a feed-forward policy."
        )
    config = _locate(Path(path))[0].read_config()
    if config["shaping"]["name"] != "none" or config["task_weight"] != 1:
        warnings.warn(
            f"The critic in {path} values that run's shaped reward, not the task's alone. It is a "
            "sound potential, but may guide poorly. An unshaped run's critic guides best.",
            stacklevel=2,
        )
    return policy.value


def load_reward(path: str | os.PathLike[str]) -> Frozen:
    """Return the reward that a run has learned, or a snapshot's, as a shaper that never changes.

    Its ``gamma`` is the discount that was learned with it, or None.
    """
    directory, file = _locate(Path(path))
    plan = run_config.resolve(directory.read_single_config())
    if not (member := Member.find(plan.shaper, Learned)):
        raise ShapingError(
            f"{path} has no one learned reward. Name a run of a method such as barfi or heron."
        )
    with plan.task.make() as env:
        encoding = plan.task.encoding(env.observation_space)
        spec = Spec(encoding.space, env.action_space, 1, plan.agent_settings.gamma)
    method = member.method.bind(spec)
    blank = jax.eval_shape(lambda: first_state(method, spec, 0).shared)
    archive = storage.load(file) if file else directory.latest_checkpoint()
    place = f"shaper/{member.prefix}".rstrip("/")
    shared = archive.fill({place: blank})[place]
    return Frozen(method.for_export(), shared, encoding, env.observation_space, env.action_space)


def fresh_path(parent: str, *names: str) -> Path:
    """Return a name under ``parent`` that no other command will choose."""
    parts = [*names, time.strftime("%Y%m%d-%H%M%S"), secrets.token_hex(2)]
    return Path(parent, re.sub(r"[^\w+-]", "_", "-".join(parts)))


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
    return {name: part for name, part in arrays.items() if name not in _ONLY_FOR_RESUMING}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def write_json(path: Path, data: dict[str, Any]) -> None:
    storage.write_text(path, json.dumps(data, indent=2, allow_nan=False) + "\n")


class RunDirectory:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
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

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ShapingError(
                f"Another process is running in {self.path}. Stop it first."
            ) from None
        with held:
            yield

    def write_config(self, config: dict[str, Any]) -> None:
        stored = {"format": FORMAT, **config, "versions": versions()}
        storage.write_text(self.config_file, yaml.safe_dump(stored, sort_keys=False))
        method = config["shaping"]
        for name, settings in [(method["name"], method), *method.items()]:
            if isinstance(settings, dict) and isinstance(settings.get("code"), str):
                copy = self.path / (re.sub(r"\W", "_", name) + ".py")  # for people to read and edit
                if not copy.exists():
                    storage.write_text(copy, settings["code"])

    def read_config(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            raise ShapingError(f"{self.path} holds no run. Name the folder that has a config.yaml.")
        try:
            config = dict(yaml.safe_load(self.config_file.read_bytes()))
            version = int(config.pop("format"))
            storage.check_format(self.config_file, version, FORMAT)
            for group in run_config.GROUPS:
                config[group]["name"] = str(config[group]["name"])
        except ShapingError:
            raise
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            raise ShapingError(
                f"{self.config_file} is damaged ({first_line(error)}). Restore it from a copy."
            ) from error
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

    def save_checkpoint(self, arrays: Tree, document: dict[str, Any]) -> None:
        _save_in(self._checkpoints, arrays, document)
        torn = self._checkpoints.glob(".*.partial")
        for old in [*self._checkpoint_files()[:-KEPT_CHECKPOINTS], *torn]:
            old.unlink()

    def save_snapshot(self, arrays: Tree, document: dict[str, Any]) -> None:
        _save_in(self.path / "snapshots", for_playing(arrays), document)

    def save_best(self, arrays: Tree, document: dict[str, Any]) -> None:
        storage.save(self.best_file, arrays, document)

    def snapshot_files(self) -> list[Path]:
        return sorted(self.path.glob("snapshots/step-*.npz"))

    def latest_checkpoint(self) -> storage.Archive:
        files = self._checkpoint_files()
        if not files:
            raise ShapingError(
                f"{self._checkpoints} holds no checkpoint. Restore it, or start a new run."
            )
        other = f"move it aside to go back to {files[-2].name}" if files[1:] else "start a new run"
        return storage.load(files[-1], f"Restore it from a copy, or {other}.")

    def _checkpoint_files(self) -> list[Path]:
        return sorted(self._checkpoints.glob("step-*.npz"))


def _locate(path: Path) -> tuple[RunDirectory, Path | None]:
    """Return the run that ``path`` is or lies in, and ``path`` again if it is a snapshot."""
    if (path := path.expanduser()).suffix == ".npz" and path.is_file():
        return RunDirectory(path.absolute().parents[1]), path
    return RunDirectory(path), None


def _save_in(folder: Path, arrays: Tree, document: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    storage.save(folder / f"step-{document['steps']:013}.npz", arrays, document)
