"""``config=FILE``: a command's settings in YAML, such as a sweep's ``best.yaml``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from experiments.command_line import spelled, value_of
from shaping import storage
from shaping.errors import ShapingError
from shaping.settings import Size, checked

FORMAT = 1
MAX_BYTES = 2**20
_GROUPS = ("env", "shaping", "agent")


def write(path: Path, arguments: Mapping[str, Any]) -> None:
    text = yaml.safe_dump({"format": FORMAT, **arguments}, sort_keys=False, allow_unicode=True)
    storage.write_text(path, text)


def included(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``arguments``, with the settings of their ``config`` file where they are silent."""
    typed = dict(arguments)
    return (read(Path(typed.pop("config")).expanduser()) if "config" in typed else {}) | typed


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
    settings: dict[str, Any] = {}
    for key, value in _Reader(path).entries(root):
        key = spelled(key.removesuffix(".name") if key[:-5].lower() in _GROUPS else key)
        if key in settings:
            raise ShapingError(f"{key} is set twice in {path}. Keep one.")
        if key in _GROUPS and not isinstance(value, str):
            raise ShapingError(f"{key} in {path} is empty, or a list. Write '{key}: <name>'.")
        settings[key] = value
    storage.check_format(path, checked("format", settings.pop("format", FORMAT), Size), FORMAT)
    return {key: value for key, value in settings.items() if not key.startswith("versions.")}


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._seen = path, set[int]()

    def entries(self, node: yaml.MappingNode, prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in self._children(node):
            if isinstance(value, yaml.MappingNode) and value.value:
                yield from self.entries(value, f"{prefix}{key.value}.")
            else:
                yield f"{prefix}{key.value}", self._value(f"{prefix}{key.value}", value)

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
