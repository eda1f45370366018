"""``config=FILE``: a command's settings in YAML, such as a sweep's ``best.yaml``."""

import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from experiments.cli.command_line import GROUPS, spelled, text_of
from shaping.guards.catalog import GUARDS
from shaping.judges import server
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format, write_text
from shaping.utils.settings import Size, Text, checked

FORMAT = 1
MAX_BYTES = 2**20
# These describe the problem and are not tuning, so they carry over to another method or agent.
_GENERAL = {
    "shaping": (
        *("goal", "instruction", "caption", "captions", "key", "state", "phi", "aux", "target"),
        *("signals", "examples", "judge", "server", "cache", "corrections", "demonstrations"),
        *GUARDS,
    ),
    "agent": ("gamma",),
}


def write(path: Path, arguments: Mapping[str, Any]) -> None:
    text = yaml.safe_dump({"format": FORMAT, **arguments}, sort_keys=False, allow_unicode=True)
    write_text(path, text)


def included(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``arguments``, and the settings of their ``config`` file that they leave out."""
    typed = dict(arguments)
    stored = read(Path(typed.pop("config")).expanduser()) if "config" in typed else {}
    if foreign := [key for key in stored if key not in typed and _is_replaced(key, stored, typed)]:
        warnings.warn(
            "The config file's settings for another method or agent are left out: "
            f"{', '.join(foreign)}."
        )
    for key in [*foreign, *stale_key_variables(stored, typed)]:
        stored.pop(key, None)
    return stored | typed


def stale_key_variables(stored: Mapping[str, Any], typed: Mapping[str, Any]) -> list[str]:
    """Return each ``key_variable`` whose server is being replaced by one on another host."""
    stale = []
    for url in (key for key in typed.keys() & stored.keys() if key.endswith("server.url")):
        with contextlib.suppress(ValueError):  # the server's own check explains a bad URL
            if server.origin(str(stored[url])) != server.origin(str(typed[url])):
                stale.append(url.removesuffix("url") + "key_variable")
    return stale


def _is_replaced(key: str, stored: Mapping[str, Any], typed: Mapping[str, Any]) -> bool:
    """Whether the file tunes ``key`` for a method or an agent that the command line replaces."""
    group, _, rest = key.partition(".")
    if group not in _GENERAL or group not in stored or group not in typed:
        return False
    old, new = (re.findall(r"[^+*(),\s]+", str(each[group]).lower()) for each in (stored, typed))
    setting = rest.partition(".")[0]
    if setting in _GENERAL[group] or (setting in old and setting in new):
        return False
    return not {*old} <= {*new}


def read(path: Path) -> dict[str, Any]:
    """Return the settings by their dotted keys, as ``parse`` does for the command line."""
    if path.stat().st_size > MAX_BYTES:
        raise ShapingError(f"{path} is over 1 MiB. Name a YAML file of settings.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ShapingError(f"{path} is not YAML in UTF-8: {cause}. Correct it.") from None
    if not isinstance(root, yaml.MappingNode):
        raise ShapingError(f"{path} holds no settings. Write lines such as 'env: DoorKey'.")
    settings = {}
    for key, value in _entries(root, path, set()):
        key = spelled(key.removesuffix(".name") if key[:-5].lower() in GROUPS else key)
        if key in settings:
            raise ShapingError(f"{key} is set twice in {path}. Keep one.")
        if key in GROUPS and not isinstance(value, str):
            raise ShapingError(f"{key} in {path} is empty, or a list. Write '{key}: <name>'.")
        settings[key] = value
    check_format(path, checked("format", settings.pop("format", FORMAT), Size), FORMAT)
    return {key: value for key, value in settings.items() if not key.startswith("versions.")}


def _entries(node: yaml.Node, path: Path, seen: set[int], prefix: str = "") -> Iterator[Any]:
    """Yield each dotted key with its value."""
    for key, value in _children(node, path, seen):
        if isinstance(value, yaml.MappingNode) and value.value:
            yield from _entries(value, path, seen, f"{prefix}{key.value}.")
        else:
            yield f"{prefix}{key.value}", _data(value, path, seen)


def _data(node: yaml.Node, path: Path, seen: set[int]) -> Any:
    """Return lists and dicts of ``Text``, since only a setting's type says what a scalar means."""
    if isinstance(node, yaml.ScalarNode):
        text = Text(node.value) if node.style else text_of(node.value)
        text.quoted = bool(node.style)
        return None if node.tag.endswith(":null") else text
    if isinstance(node, yaml.SequenceNode):
        return [_data(item, path, seen) for item in _children(node, path, seen)]
    return {key.value: _data(item, path, seen) for key, item in _children(node, path, seen)}


def _children(node: yaml.Node, path: Path, seen: set[int]) -> Any:
    if id(node) in seen:  # a few lines of aliases can expand to gigabytes
        raise ShapingError(f"{path} repeats a list or a group by alias. Write it out.")
    seen.add(id(node))
    return node.value
