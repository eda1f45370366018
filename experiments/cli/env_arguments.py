"""Converting ``env.<key>=<text>``, by the signature of the environment's constructor."""

import contextlib
import inspect
import os
import types
import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym

from experiments.cli.command_line import as_typed
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Text, imported, members

_SWITCHES = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_LETTERS = {"y": True, "t": True, "n": False, "f": False}
_UNKNOWN: Any = inspect.Parameter.empty
# Our tasks for these take further arguments than the constructor's, and check those themselves.
_CHECKED_BY_US = ("envs.", "minigrid.", "nle.", "minihack.")
_OURS = ("mission_words", "mission_length", "max_episode_steps")


class Parameter(NamedTuple):
    annotation: Any = _UNKNOWN
    default: Any = _UNKNOWN

    @property
    def options(self) -> list[Any]:
        """The types that its annotation allows, which are none if it has no annotation."""
        return [] if self.annotation in (_UNKNOWN, Any) else members(self.annotation)

    def part(self, key: Any = None) -> "Parameter":
        """Describe the items of a list, or the value under ``key`` in a dict."""
        inside = [typing.get_args(option) for option in self.options]
        kinds = {kind for each in inside for kind in (each if key is None else each[1:])} - {...}
        annotation = kinds.pop() if len(kinds) == 1 else _UNKNOWN
        if isinstance(self.default, Mapping):
            return Parameter(annotation, self.default.get(key, _UNKNOWN))
        alike = isinstance(self.default, list | tuple) and len({*map(type, self.default)}) == 1
        return Parameter(annotation, self.default[0] if alike else _UNKNOWN)


def constructor(name: str) -> Any:
    """Return what builds the task of a canonical name, or None if Gymnasium does not know it."""
    module, _, bare = name.rpartition(":")
    if spec := gym.registry.get(bare):
        point = spec.entry_point
        return imported("env", point) if isinstance(point, str) else point
    return imported("env", name) if module else None


def as_meant(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the ``env.<key>`` arguments of the task ``name``."""
    keys = [key for key in arguments if key.startswith("env.") and key[4:] not in _OURS]
    if not keys or not (make := constructor(name)):
        return {}
    parameters = _parameters(make)
    spec = gym.registry.get(name.rpartition(":")[2])
    for key, value in spec.kwargs.items() if spec else ():
        parameters[key] = parameters.get(key, Parameter())._replace(default=value)
    meant = {}
    for key in keys:
        _, first, *rest = key.split(".")
        if first in parameters or not str(spec and spec.entry_point).startswith(_CHECKED_BY_US):
            parameter = parameters.get(first, Parameter())
            for inner in rest:
                parameter = parameter.part(inner)
            meant[key] = _convert(key, arguments[key], None, parameter)
    return meant


def _parameters(make: Any) -> dict[str, Parameter]:
    """Read a constructor, and those of its bases, to which ``**kwargs`` go."""
    found = {"disable_env_checker": Parameter(bool | None)}
    bases = reversed(make.__mro__) if isinstance(make, type) else ()
    functions: list[Any] = [vars(cls).get("__init__") for cls in bases]
    for function in functions or [make]:
        with contextlib.suppress(TypeError, ValueError):  # it has no signature
            scope = getattr(inspect.unwrap(function), "__globals__", {})
            for key, each in inspect.signature(function).parameters.items():
                found[key] = Parameter(_evaluated(each.annotation, scope), each.default)
    return found


def _evaluated(annotation: Any, scope: dict[str, Any]) -> Any:
    holder: Any = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, scope)["it"]
    except Exception:  # such as a name that is imported only for type checkers
        return _UNKNOWN


def _convert(key: str, value: Any, text: str | None, parameter: Parameter) -> Any:
    """``text`` is the value as it was typed, if known, which tells 1e3 from 1000.0."""
    if isinstance(value, Text):
        value, text = value.parsed(), as_typed(value)
    if isinstance(value, list):
        items = (text or "")[1:-1].split(",")
        texts = dict(enumerate(map(str.strip, items))) if text and len(items) == len(value) else {}
        return [_convert(key, item, texts.get(i), parameter.part()) for i, item in enumerate(value)]
    if isinstance(value, dict):
        return {k: _convert(f"{key}.{k}", v, None, parameter.part(k)) for k, v in value.items()}
    options, default = parameter.options, parameter.default
    literals = (option for option in options if typing.get_origin(option) is typing.Literal)
    for choice in (choice for literal in literals for choice in literal.__args__):
        if isinstance(choice, str) and choice in (text, value):
            return choice
    kinds = {_kind(option) for option in options} or {_kind(type(default))} - {None}
    kinds -= {type(None)}
    may_be_none = default is None or type(None) in options
    if isinstance(value, str):
        quoted = bool(text and text[0] in "'\"")
        return _word(key, value, quoted, kinds, bool(options), may_be_none)
    # An argument whose default is text may also take a bool, or a number if that is "auto".
    only_text = kinds == {str} and (options or not (isinstance(value, bool) or default == "auto"))
    if only_text and isinstance(value, int | float):
        if not text and isinstance(value, float):  # 1.1 may have been 1.10
            raise ShapingError(f"{key} takes text. Put quotes around it: {key}=\"'{value}'\".")
        return text or str(value)
    if isinstance(value, float) and value.is_integer() and int in kinds and float not in kinds:
        return int(value)
    return value


def _kind(annotation: Any) -> Any:
    """Return the plain type that an annotation stands for, or None."""
    if typing.get_origin(annotation) is typing.Literal:
        return type(annotation.__args__[0])
    plain = {os.PathLike: str} | {kind: kind for kind in (bool, int, float, str, type(None))}
    is_class = isinstance(annotation, type)
    return next((plain[kind] for kind in plain if is_class and issubclass(annotation, kind)), None)


def _word(
    key: str, text: str, quoted: bool, kinds: set[Any], annotated: bool, may_be_none: bool
) -> Any:
    """Convert what the parser left as text."""
    word = text.lower()
    if kinds == {bool} and word in _SWITCHES | _LETTERS:
        return (_SWITCHES | _LETTERS)[word]
    if kinds and kinds <= {int, float}:
        with contextlib.suppress(ValueError):
            number = float(text)
            return int(number) if int in kinds and number.is_integer() else number
    if quoted:
        return text
    if word == "none":
        if may_be_none or (str not in kinds and (kinds or text == "None")):
            return None
        if str in kinds and (annotated or text != "None"):
            return text
        raise _ambiguous(key, text, "null")
    if word in _SWITCHES and bool in kinds:
        return _SWITCHES[word]
    if word in _SWITCHES and str not in kinds:
        raise _ambiguous(key, text, str(_SWITCHES[word]).lower())
    if kinds == {bool}:
        raise _ambiguous(key, text, "true or false")
    return text


def _ambiguous(key: str, text: str, instead: str) -> ShapingError:
    return ShapingError(
        f"{key}={text} may be text or not, and the environment's constructor does not say which. "
        f"Write {instead}. For the text, write {key}=\"'{text}'\", or annotate the argument as str."
    )
