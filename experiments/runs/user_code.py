"""Digests of the user's whole files, so that a sweep or a benchmark never mixes two versions."""

import ast
import contextlib
import hashlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from experiments.runs.reached_code import imports, module_file
from shaping.utils.settings import IMPORT_PATH

# Stored sweeps and benchmarks are recognised by these digests, so the lists must not change.
_PROSE = ("goal", "notes")
_FILES = ("code", "corrections", "demonstrations", "examples")


def code_hash(arguments: Mapping[str, Any]) -> str | None:
    """Return a digest of the files that a method's arguments name, once those are imported.

    They are each ``module:name``, and each ``code``. What they import in turn does not count.
    """
    texts = sorted(file.read_bytes() for file in method_files(arguments))
    return hashlib.blake2b(b"".join(texts), digest_size=6).hexdigest() if texts else None


def method_files(arguments: Mapping[str, Any]) -> set[Path]:
    """Return the files that ``code_hash`` reads."""
    files = set()
    for key, value in arguments.items():
        if key.partition(".")[0] == "shaping":
            modules = map(sys.modules.get, _modules(str(value)))
            files |= {getattr(module, "__file__", None) or "" for module in modules}
            files |= {os.path.expanduser(str(value))} if key.endswith(".code") else set()
    return {Path(file) for file in files if os.path.isfile(file)}


def inputs(settings: Iterable[tuple[str, Any]], exclude: Collection[Path] = ()) -> dict[str, str]:
    """Return a digest of each thing that the settings refer to, under a name that users know.

    Those are their modules, with all that they import except installed packages; each ``run:DIR``;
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
            modules += _modules(text)
    for module in modules:  # the list grows as imports are found
        name, is_ours = f"The module {module}", module.partition(".")[0] == "paper_figs"
        if name not in found and not is_ours and (file := module_file(module)):
            found[name] = [file]
            modules += [module.rpartition(".")[0], *_imported(module, file)]
    return {name: _digest(own) for name, own in sorted(found.items()) if {*own} - {*exclude}}


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Name something that differs between two results of ``inputs``."""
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


def _modules(text: str) -> list[str]:
    return [module for module, _ in IMPORT_PATH.findall(text)]


def _imported(module: str, file: Path) -> Iterator[str]:
    """Yield what may be a module that ``file`` imports, or registers an environment from."""
    with contextlib.suppress(SyntaxError, ValueError):  # such as a compiled extension
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom():
                    for _, origin, attribute in imports(node, module, str(file)):
                        yield from (origin, f"{origin}.{attribute}")
                case ast.Constant(value=str(text)) if named := IMPORT_PATH.fullmatch(text):
                    yield named[1]
