"""Tells one edition of the user's code and files from another, so that results are not mixed."""

import ast
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_MODULE = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_]")
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*")
_PROSE = ("goal", "notes")
_FILES = ("code", "corrections", "demonstrations", "examples")
_PACKAGES = ("shaping", "envs", "agents", "experiments", "paper_figs")
_OURS = [Path(__file__).parents[2] / name for name in _PACKAGES]


def code_hash(arguments: Mapping[str, Any]) -> str | None:
    """Return a digest of the files that a method's arguments name, once those are imported.

    They are each ``module:name``, and each ``code``. What they import in turn does not count.
    """
    texts = sorted(file.read_bytes() for file in method_files(arguments))
    return hashlib.blake2b(b"".join(texts), digest_size=6).hexdigest() if texts else None


def method_files(arguments: Mapping[str, Any]) -> set[Path]:
    """Return the files that ``edition`` reads."""
    files = set()
    for key, value in arguments.items():
        if key.partition(".")[0] == "shaping":
            modules = map(sys.modules.get, _MODULE.findall(str(value)))
            files |= {getattr(module, "__file__", None) or "" for module in modules}
            files |= {os.path.expanduser(str(value))} if key.endswith(".code") else set()
    return {Path(file) for file in files if os.path.isfile(file)}


def inputs(settings: Iterable[tuple[str, Any]], but: Collection[Path] = ()) -> dict[str, str]:
    """Return a digest of each thing that the settings refer to, under a name that users know.

    Those are their modules, with all that they import but for installed packages; each ``run:DIR``;
    and files of code, labels, demonstrations or the environment's data.
    """
    found: dict[str, list[Path]] = {}
    modules: list[str] = []
    for key, text in ((key, text) for key, value in settings for text in _texts(value)):
        name, path = key.rpartition(".")[2], Path(os.path.expanduser(text.removeprefix("run:")))
        if text.startswith("run:") and os.path.exists(path):
            found[text] = [path] if path.is_file() else sorted(path.glob("checkpoints/step-*"))[-1:]
        elif name in _FILES and text and os.path.isdir(path):
            found[text] = sorted(file for file in path.rglob("*") if file.is_file())
        elif (name in _FILES or key.startswith("env.")) and os.path.isfile(path):
            found[text] = [path]
        elif name not in _PROSE + _FILES:
            modules += _MODULE.findall(text)
    for module in modules:  # which grows
        if (name := f"The module {module}") not in found and (file := _source(module)):
            found[name] = [file]
            modules += [module.rpartition(".")[0], *_imported(module, file)]
    return {name: _digest(files) for name, files in sorted(found.items()) if set(files) - set(but)}


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Name one of two ``inputs`` that differs."""
    return next((name for name in before if now.get(name, before[name]) != before[name]), None)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _digest(files: list[Path]) -> str:
    whole = hashlib.blake2b(digest_size=8)
    for file in files:
        with file.open("rb") as opened:
            whole.update(hashlib.file_digest(opened, "blake2b").digest())
    return whole.hexdigest()


def _source(module: str) -> Path | None:
    """Return the file of a module of the user's, without importing anything."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if not spec or top in sys.stdlib_module_names:
        return None
    files = [Path(spec.origin)] if spec.origin and not rest else []
    merged = [Path.cwd() / top] if top in _PACKAGES else []  # the user may have an `envs` too
    for folder in [*(spec.submodule_search_locations or ()), *merged] if rest else ():
        files += [Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")]
    return next((file for file in files if os.path.isfile(file) and _is_the_users(file)), None)


def _is_the_users(file: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    folders = [*_OURS, Path(sysconfig.get_path("stdlib"))]
    return not (installed or any(map(file.is_relative_to, folders)))


def _imported(module: str, file: Path) -> Iterator[str]:
    """Yield what may be a module that ``file`` imports, or registers an environment from."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    with contextlib.suppress(SyntaxError, ValueError):  # a compiled extension, say
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=name, names=names, level=level) if package or not level:
                    parent = package.rsplit(".", level - 1)[0] if level else ""
                    yield (base := ".".join(filter(None, [parent, name])))
                    yield from (f"{base}.{alias.name}" for alias in names)
                case ast.Constant(value=str(text)) if named := _ENTRY_POINT.fullmatch(text):
                    yield named[1]
