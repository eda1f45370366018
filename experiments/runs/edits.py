"""``code.json``: digests of the user's code and files in a run, to detect edits to them."""

import contextlib
import json
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from experiments.cli import env_arguments
from experiments.runs.reached_code import ReachedCode, digest, file_digest
from shaping.utils.errors import JudgeError, ShapingError
from shaping.utils.files import check_format, reading, write_text
from shaping.utils.settings import IMPORT_PATH

FORMAT = 1
FILE = "code.json"
ENV = "env"
# Text, files that are outputs, and files of which the run keeps a copy.
_UNWATCHED = (
    *("goal", "notes", "code", "server", "cache", "corrections", "examples"),
    *("captions", "demonstrations", "model"),
)


class Part(NamedTuple):
    """What one setting reaches.

    Attributes:
        code: The digest of each definition.
        files: By a path as it is written, the digests of the files that it may mean, if any.
        paths: Where those files are.
        sources: The files that hold the definitions.
    """

    code: dict[str, str]
    files: dict[str, list[str]]
    paths: dict[str, set[str]]
    sources: set[str]


class Record:
    """The present state of the user's code, by the setting that names it.

    Args:
        methods: The ``shaping`` group of the run's config, and that of any reward that it imports.
    """

    def __init__(self, env: Mapping[str, Any] | None, *methods: Mapping[str, Any]) -> None:
        self._parts = {ENV: _of_env(env)} if env else {}
        for i, method in enumerate(methods):
            for key, text in _texts(method, "shaping" + ".run" * i):
                self._parts[key] = _part(IMPORT_PATH.findall(text), [text])

    def require_unedited(self, folder: Path, accept: bool = False) -> None:
        """Refuse edits since the last launch, unless they may repair the error that ended it."""
        stored = _read(folder / FILE)
        edited = {
            key: _differences(stored["settings"][key], part)
            for key, part in self._parts.items()
            if key in stored["settings"]
        }
        refused = {n for key in edited if key not in stored["suspects"] for n in edited[key]}
        if refused and not accept:
            raise ShapingError(
                f"The run in {folder} was trained with another version of {_some_of(refused)}. "
                f"Undo that edit, or start a new run, or go on with the edit: resume={folder} "
                "accept_edits=true"
            )
        if names := {name for each in edited.values() for name in each}:
            warnings.warn(f"The run goes on with the edited {_some_of(names)}.")

    def begin(self, folder: Path) -> None:
        """A launch that is killed cannot record why, so the environment starts as a suspect."""
        self._write(folder, [ENV])

    def end(self, folder: Path, error: BaseException | None) -> None:
        """Leave out the files that the launch itself wrote, and note what may need a repair."""
        for part in self._parts.values():
            for text, old in part.files.items():
                if old and _digests(part.paths[text]) != old:
                    part.files[text] = []
        self._write(folder, self._suspects(error) if error else [])

    def _suspects(self, error: BaseException) -> list[str]:
        """Return the environment and the settings that ``error`` points to. A NaN points to any."""
        trace = "".join(traceback.format_exception(error))
        words = set(re.findall(r"\w+", str(error)))
        named = [
            key
            for key, part in self._parts.items()
            if any(source in trace for source in part.sources)
            or words & {name.partition(":")[2] for name in part.code}
        ]
        is_ours = isinstance(error, ShapingError) and not isinstance(error, JudgeError)
        return [ENV, *(self._parts if is_ours and not named else named)]

    def _write(self, folder: Path, suspects: list[str]) -> None:
        settings = {
            key: {"code": part.code, "files": {text: d for text, d in part.files.items() if d}}
            for key, part in self._parts.items()
            if part.code or any(part.files.values())
        }
        stored = {"format": FORMAT, "settings": settings, "suspects": sorted({*suspects})}
        if settings or (folder / FILE).exists():
            write_text(folder / FILE, json.dumps(stored, indent=2) + "\n")


def recorded(folder: Path) -> dict[str, Any]:
    """Return the digests of a run's own code and files, by the setting that names them."""
    return dict(_read(folder / FILE)["settings"])


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"settings": {}, "suspects": []}
    with reading(path, "Restore it from a copy, or delete it to resume without a check for edits."):
        stored = json.loads(path.read_bytes())
        check_format(path, int(stored["format"]), FORMAT)
        return {key: stored[key] for key in ("settings", "suspects")}


def _differences(stored: Mapping[str, Any], part: Part) -> set[str]:
    old = stored["code"]
    now = {text: part.files[text] for text in stored["files"].keys() & part.files.keys()}
    files = {f"{text} (not found)" for text in now if not now[text]}
    files |= {text for text in now if not {*now[text]} <= {*stored["files"][text]}}
    # Code that was since installed as a library can no longer be compared.
    return files | {name for name in old.keys() & part.code.keys() if old[name] != part.code[name]}


def _some_of(names: set[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (" and more" if len(names) > 5 else "")


def _texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield each string among the settings, by its dotted key."""
    if isinstance(value, Mapping | list):
        for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            if name not in _UNWATCHED or key.startswith(ENV):
                yield from _texts(inner, f"{key}.{name}")
    elif isinstance(value, str | Path) and not str(value).startswith("run:"):
        yield key, str(value)


def _part(roots: list[tuple[str, str]], texts: list[str], home: str = "") -> Part:
    """A path may start from the working directory, from its module's folder, or from ``home``."""
    reach = ReachedCode()
    for root in roots:
        reach.follow(*root)
    folders = {text: {home} for text in texts} | reach.texts
    paths = {
        text: {os.path.abspath(os.path.join(f, os.path.expanduser(text))) for f in {"", *own}}
        - reach.sources
        for text, own in sorted(folders.items())
        if "\0" not in text
    }
    files = {text: _digests(own) for text, own in paths.items()}
    return Part(dict(sorted(reach.digests.items())), files, paths, reach.sources)


def _digests(paths: set[str]) -> list[str]:
    return sorted({found for path in paths if (found := file_digest(path))})


def _of_env(env: Mapping[str, Any]) -> Part:
    texts = [text for _, text in _texts(env, ENV)]
    roots = [root for text in texts for root in IMPORT_PATH.findall(text)]
    spec = gym.registry.get(env["name"].rpartition(":")[2])
    make = env_arguments.constructor(env["name"])
    make = getattr(make, "func", make)  # of a partial
    roots += [(getattr(make, "__module__", ""), getattr(make, "__qualname__", "").split(".")[0])]
    with contextlib.suppress(AttributeError):  # a lambda has no name, but names what it calls
        roots += [(make.__module__, name) for name in make.__code__.co_names]
    if not spec:
        return _part(roots, texts)
    roots += [r for each in spec.additional_wrappers for r in IMPORT_PATH.findall(each.entry_point)]
    # A registration may name files beside its module, wherever the project is moved.
    module = sys.modules.get(getattr(make, "__module__", ""))
    home = os.path.join(os.path.dirname(getattr(module, "__file__", None) or ""), "")
    texts += [text.removeprefix(home) for _, text in _texts(spec.kwargs, ENV)]
    part = _part(roots, texts, home)
    if part.code:
        registered = json.dumps(
            [spec.max_episode_steps, spec.kwargs], default=_as_json, skipkeys=True
        )
        registered = registered.replace(json.dumps(home)[:-1], '"')
        part.code[f"{spec.id}'s registration"] = digest(registered.encode())
    return part


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
