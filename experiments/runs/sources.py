"""What a run takes from other runs and files. It keeps a copy, since those may change or go."""

import dataclasses
import functools
import os
import shutil
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import jax

from agents.interface import Policy
from experiments.runs import agent_config, directories, edits, run_config
from experiments.runs.reached_code import digest
from shaping.core.combinators import Member
from shaping.core.contract import Spec
from shaping.core.frozen import Frozen, Learned
from shaping.runtime.stateful_shaper import first_state
from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.files import replacing


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A run as it stood when it was read: its config, and one checkpoint or snapshot."""

    path: Path
    folder: Path
    config: dict[str, Any]
    archive: archives.Archive

    @classmethod
    def read(cls, path: Path) -> Self:
        """``path`` is a run's directory, or a file in its snapshots or checkpoints."""
        is_file = (path := path.expanduser()).suffix == ".npz" and path.is_file()
        directory = directories.RunDirectory(path.absolute().parents[1] if is_file else path)
        config = directory.read_single_config()
        archive = archives.load(path) if is_file else directory.latest_checkpoint()
        arrays = directories.for_playing(archive.arrays)
        return cls(path, directory.path, config, dataclasses.replace(archive, arrays=arrays))

    def policy(self) -> Policy:
        task, _ = run_config.resolve_task(self.config["env"])
        settings, _ = agent_config.resolve(self.config["agent"])
        return agent_config.load_policy(settings, task, self.archive)

    @functools.cached_property
    def value(self) -> Callable[[Any], Any]:
        if (policy := self.policy()).has_memory:
            raise ShapingError(
                f"The critic in {self.path} has memory, so it is no function of one observation. "
                "Use a run with a feed-forward policy."
            )
        if self.config["shaping"]["name"] != "none" or self.config["task_weight"] != 1:
            warnings.warn(
                f"The critic in {self.path} values that run's shaped reward, not the task's alone. "
                "It is a sound potential, but may guide poorly. An unshaped run's critic guides "
                "best.",
                stacklevel=4,
            )
        return policy.value

    @functools.cached_property
    def plan(self) -> "run_config.ResolvedConfig":
        return run_config.resolve(self.config, self.folder)

    @functools.cached_property
    def reward(self) -> Frozen:
        plan = self.plan
        if not (member := Member.find(plan.shaper, Learned)):
            raise ShapingError(
                f"{self.path} has no one learned reward. Name a run of a method such as barfi or "
                "heron."
            )
        with plan.task.make() as env:
            encoding = plan.task.encoding(env.observation_space)
            spec = Spec(encoding.space, env.action_space, 1, plan.agent_settings.gamma)
        method = member.method.bind(spec)
        blank = jax.eval_shape(lambda: first_state(method, spec, 0).shared)
        place = f"shaper/{member.prefix}".rstrip("/")
        shared = self.archive.fill({place: blank})[place]
        spaces = env.observation_space, env.action_space
        return Frozen(method.for_export(), shared, encoding, *spaces, plan.settings.task_weight)

    def keep(self, path: Path) -> None:
        """Write it as a run directory of its own, whose config comes last and marks it whole."""
        if not (copy := directories.RunDirectory(path)).config_file.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            copy.save_checkpoint(self.archive.arrays, self.archive.document)
            if "reward" in vars(self):  # which is made from the whole of its run's settings
                keep(self.plan.sources, path)
            copy.write_config(self.config)


class Taken:
    """Reads the runs and files that settings name, or the copies of them in ``folder``."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.found: dict[str, Source | Path] = {}
        self.originals: dict[str, str] = {}  # by the path of a file's copy

    def run(self, typed: str) -> tuple[str, Source]:
        """Return ``run:DIR`` with an absolute path, and that run."""
        path = Path(typed.removeprefix("run:")).expanduser().absolute()
        name = f"run:{path}"
        if self._folder and (_place(name, self._folder) / "config.yaml").exists():
            path = _place(name, self._folder)
        saved = [file.stat().st_mtime_ns for file in (path, *path.glob("*/*.npz")) if file.exists()]
        self.found[name] = source = _read(path, max(saved, default=0))
        return name, source

    def file(self, typed: str) -> str:
        name = str(path := Path(typed).expanduser().absolute())
        if self._folder and _place(name, self._folder).is_file():
            path = _place(name, self._folder).absolute()
        self.found[name], self.originals[str(path)] = path, name
        return str(path)

    def loaded(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Load each ``phi=run:DIR``. In ``settings``, its path becomes absolute, for the config."""
        loaded = {k: self.loaded(v) if isinstance(v, dict) else v for k, v in settings.items()}
        if str(settings.get("phi")).startswith("run:"):
            settings["phi"], source = self.run(settings["phi"])
            loaded["phi"] = source.value
        if isinstance(typed := settings.get("captions"), str) and self._is_file(typed):
            loaded["captions"] = self.file(typed)
        return loaded

    def _is_file(self, typed: str) -> bool:
        kept = self._folder and _place(typed, self._folder).is_file()
        return bool(kept) or os.path.isfile(os.path.expanduser(typed))


def terms_of(typed: str) -> dict[str, Any]:
    """Return the settings of the learner that belong to the reward of ``run:DIR``."""
    source = Taken(None).run(typed)[1]
    reward = source.reward
    edits.Record(None, source.config["shaping"]).require_unedited(source.folder)
    gamma = reward.gamma or min(reward.traits().discounts, default=None)
    return {"task_weight": reward.task_weight} | ({"agent.gamma": gamma} if gamma else {})


def at_discount(reward: Frozen, gamma: float) -> Frozen:
    """A discount that the user typed, or that a run has trained with so far, stands."""
    if not reward.agrees_with(gamma):
        warnings.warn(
            f"This reward was learned together with the discount {reward.gamma:.6g}, and the run "
            f"has agent.gamma={gamma}. A new run without that setting takes the learned one.",
            stacklevel=1,
        )
    return reward.replace(strict=False)


def keep(taken: Mapping[str, Source | Path], folder: Path) -> None:
    for name, source in taken.items():
        copy = _place(name, folder)
        if isinstance(source, Source):
            source.keep(copy)
        elif source.is_file() and not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            with source.open("rb") as original, replacing(copy) as file:
                shutil.copyfileobj(original, file)


def _place(name: str, folder: Path) -> Path:
    mark = digest(name.encode(errors="backslashreplace"))
    return folder / "sources" / f"{mark}-{Path(name).name[-60:]}"


@functools.lru_cache(4)  # a sweep would compile each new copy again
def _read(path: Path, last_saved: int) -> Source:
    return Source.read(path)
