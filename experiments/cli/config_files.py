"""``config=FILE``: a command's settings in YAML, such as a sweep's ``best.yaml``."""

import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from experiments.cli.command_line import Arguments, spelled, texts_of, value_of
from shaping.guards.catalog import GUARDS
from shaping.judges import server
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format, write_text
from shaping.utils.settings import Size, checked

FORMAT = 1
MAX_BYTES = 2**20
_GROUPS = ("env", "shaping", "agent")
# These say what is rewarded, who judges it or how far ahead one looks, under any method or agent.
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
    """Return ``arguments``, with the settings of their ``config`` file where they are silent."""
    typed = dict(arguments)
    stored = read(Path(typed.pop("config")).expanduser()) if "config" in typed else {}
    if foreign := [key for key in stored if key not in typed and _is_anothers(key, stored, typed)]:
        warnings.warn(
            "The config file's settings for another method or agent are left out: "
            f"{', '.join(foreign)}.",
            stacklevel=1,
        )
    for key in [*foreign, *stale_key_variables(stored, typed)]:
        stored.pop(key, None)
    texts = {key: text for key, text in texts_of(stored).items() if key not in typed}
    return Arguments(stored | typed, texts | texts_of(arguments))


def stale_key_variables(stored: Mapping[str, Any], typed: Mapping[str, Any]) -> list[str]:
    """Return each ``key_variable`` whose server is being replaced by one on another host."""
    stale = []
    for url in (key for key in typed.keys() & stored.keys() if key.endswith("server.url")):
        with contextlib.suppress(ValueError):  # which the server's own check explains
            if server.origin(str(stored[url])) != server.origin(str(typed[url])):
                stale.append(url.removesuffix("url") + "key_variable")
    return stale


def _is_anothers(key: str, stored: Mapping[str, Any], typed: Mapping[str, Any]) -> bool:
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
    """Return the settings by their dotted keys. A value without quotes reads as if typed."""
    if path.stat().st_size > MAX_BYTES:
        raise ShapingError(f"{path} is over 1 MiB. Name a YAML file of settings.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ShapingError(f"{path} is not YAML in UTF-8: {cause}. Correct it.") from None
    if not isinstance(root, yaml.MappingNode):
        raise ShapingError(f"{path} holds no settings. Write lines such as 'env: DoorKey'.")
    settings, texts = dict[str, Any](), dict[str, str]()
    for key, value, text in _Reader(path).entries(root):
        key = spelled(key.removesuffix(".name") if key[:-5].lower() in _GROUPS else key)
        if key in settings:
            raise ShapingError(f"{key} is set twice in {path}. Keep one.")
        if key in _GROUPS and not isinstance(value, str):
            raise ShapingError(f"{key} in {path} is empty, or a list. Write '{key}: <name>'.")
        settings[key], texts[key] = value, text
    check_format(path, checked("format", settings.pop("format", FORMAT), Size), FORMAT)
    return Arguments({k: v for k, v in settings.items() if not k.startswith("versions.")}, texts)


def _typed(node: yaml.Node) -> str:
    if isinstance(node, yaml.SequenceNode):
        return f"[{','.join(map(_typed, node.value))}]"
    if isinstance(node, yaml.MappingNode):
        return "{}"
    return f"'{node.value}'" if getattr(node, "style", None) else str(node.value)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._seen = path, set[int]()

    def entries(self, node: yaml.MappingNode, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """Yield each dotted key with its value, and that as it would be typed."""
        for key, value in self._children(node):
            if isinstance(value, yaml.MappingNode) and value.value:
                yield from self.entries(value, f"{prefix}{key.value}.")
            else:
                yield (
                    f"{prefix}{key.value}",
                    self._value(f"{prefix}{key.value}", value),
                    _typed(value),
                )

    def _value(self, key: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self._value(key, item) for item in self._children(node)]
        if isinstance(node, yaml.MappingNode):
            return {k.value: self._value(key, item) for k, item in self._children(node)}
        if node.tag.endswith(":null"):
            return None
        return node.value if getattr(node, "style", None) else value_of(key, node.value)

    def _children(self, node: yaml.Node) -> Any:
        if id(node) in self._seen:  # a few lines of those can expand to gigabytes
            raise ShapingError(f"{self._path} repeats a list or a group by alias. Write it out.")
        self._seen.add(id(node))
        return node.value
