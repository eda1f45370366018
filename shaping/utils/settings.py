"""Settings are dataclass fields. A field's annotation says how its value is read and checked."""

import dataclasses
import difflib
import enum
import functools
import pkgutil
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from shaping.utils.errors import NotANumberError, ShapingError, choose, first_line, unknown

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[int, Field(gt=0)]
Width = Annotated[Size, Field(le=2**12)]  # of a layer
Natural = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

T = TypeVar("T")
IMPORT_PATH = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)[\w.]*")  # module:name


class Mark(enum.Enum):
    """What an annotation can say about a setting besides its type."""

    PROSE = "Sentences, which the command line can also read from ``file:PATH``."
    FILE = "Names a file, although the type is not ``Path``."
    MAY_CHANGE_ON_RESUME = "A resumed run accepts a new value."


@dataclasses.dataclass(frozen=True)
class SweepRange:
    """In an annotation: the values that a sweep tries when the user gives it no range."""

    low: float
    high: float
    log: bool = False


class NamedOptions(dict[str, Any]):
    """A task's values for one setting, by name. The first is the default."""

    def pick(self, setting: str, given: Any = None) -> Any:
        """Return what ``given`` names, or ``given`` itself if it resembles none of the names."""
        if given is None:
            return next(iter(self.values()))
        if isinstance(given, str) and difflib.get_close_matches(given.lower(), self, cutoff=0.8):
            return self[choose(setting, given, self)]
        return given


class Text(str):
    """A value from the command line or a config file, which ``convert`` has yet to read."""

    quoted = False

    def parsed(self) -> Any:
        """Return what it means for a setting that is not text, such as a number or a list."""
        return str(self)


def convert(value: Any, annotation: Any) -> Any:
    """Replace each ``Text`` in ``value`` by the plain data that it means under ``annotation``."""
    if type(value) is dict:
        inside = schema_of(annotation)
        return {key: convert(item, inside.get(key)) for key, item in value.items()}
    if type(value) is list:
        return [convert(item, annotation) for item in value]
    if not isinstance(value, Text):
        return value
    if not is_text(annotation):
        return value.parsed()
    optional = types.NoneType in members(annotation) or Mark.FILE in marks(annotation)
    if optional and value.lower() == "null" and not value.quoted:
        return None
    if Mark.PROSE in marks(annotation) and value.startswith("file:") and not value.quoted:
        return _read_prose(Path(value.removeprefix("file:")))
    return str(value)


def import_functions(name: str, value: Any, annotation: Any) -> Any:
    """Import each ``module:name`` in ``value``, where the annotation allows a function."""
    allowed = admits_function(annotation)
    if isinstance(value, dict):
        inside = dict.fromkeys(value, Any) if allowed else schema_of(annotation)
        return {k: import_functions(f"{name}.{k}", v, inside.get(k)) for k, v in value.items()}
    if allowed and isinstance(value, list):
        return [import_functions(name, item, Any) for item in value]
    is_path = allowed and isinstance(value, str) and IMPORT_PATH.fullmatch(value)
    return imported(name, value) if is_path else value


def imported(name: str, path: str) -> Any:
    """Return what the setting ``name`` refers to as ``module:attribute``."""
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # importing runs the user's code
        raise ShapingError(
            f"Cannot import {name}={path}. {first_line(error)}. Write module:name, "
            "for a module that is installed or in the working directory."
        ) from error


def checked(name: str, value: Any, annotation: Any) -> Any:
    """Return ``value`` converted to ``annotation``, such as 1e6 to an integer."""
    was_text, value = isinstance(value, Text), convert(value, annotation)
    if was_text:  # in Python, a user passes the function itself
        value = import_functions(name, value, annotation)
    config = ConfigDict(arbitrary_types_allowed=True)
    try:  # in a tuple, because pydantic takes no config for a bare dataclass
        (converted,) = TypeAdapter(tuple[annotation], config=config).validate_python((value,))
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(own := first.get("ctx", {}).get("error"), ShapingError):
            raise ShapingError(f"In {name}: {own}") from None  # the value may be long, or secret
        reason = first["msg"].replace("Input should", "it should")
        reason = reason.replace("a valid tuple", "a list in brackets, such as [a,b]")
        message = f"{name}={value!r} is not allowed: {reason}."
        if first["type"] in ("float_type", "float_parsing"):
            raise NotANumberError(message, name) from None
        raise ShapingError(message) from None
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise ShapingError(f"{name}={value!r} is not allowed: it should be a number.")
    return converted


def build(
    cls: type[T],
    settings: Mapping[str, Any],
    prefix: str = "",
    also: Iterable[str] = (),
    fixed: Mapping[str, Any] | None = None,
) -> T:
    """Construct the dataclass ``cls``, refusing unknown, missing and invalid settings.

    ``prefix`` is how the user addresses these settings, such as ``"agent."``. ``also`` names
    settings that the caller has already taken out, so that a misspelling can be matched to them.
    ``fixed`` holds the fields that the user may not set.
    """
    values, schema = dict(fixed or {}), schema_of(cls)
    fields = {prefix + f.name: f for f in dataclasses.fields(cls) if f.name not in values}  # type: ignore[arg-type]
    for key, value in settings.items():
        if (address := prefix + key) not in fields:
            raise unknown("setting", address, [*fields, *(prefix + name for name in also)])
        values[key] = checked(address, _group(address, value, schema[key]), schema[key])
    for address, field in fields.items():
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if field.name not in values and not has_default:
            raise ShapingError(f"Set {address}: {field.metadata.get('help', 'it is required')}.")
    return cls(**values)


def settings_of(instance: Any) -> dict[str, Any]:
    """Return the settings that would build ``instance`` again."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def schema_of(group: Any) -> dict[str, Any]:
    """Return the annotation of each setting in a dataclass, in a union of them, or in a schema."""
    if isinstance(group, dict):
        return group
    classes: Iterable[Any] = filter(dataclasses.is_dataclass, members(group))
    return {name: hint for cls in classes for name, hint in _field_types(cls).items()}


def annotation_at(schema: Any, key: str) -> Any:
    """Return the annotation of a dotted key, or None if nothing declares it."""
    return functools.reduce(lambda group, name: schema_of(group).get(name), key.split("."), schema)


def members(annotation: Any) -> list[Any]:
    """Return the types of a union, or else the one type, without ``Annotated``."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return members(arguments[0])
    is_union = origin in (typing.Union, types.UnionType)
    return [member for each in arguments for member in members(each)] if is_union else [annotation]


def marks(annotation: Any) -> list[Any]:
    """Return what ``Annotated`` adds to the type, or to any type inside it."""
    inner = (mark for each in typing.get_args(annotation) for mark in marks(each))
    return [*getattr(annotation, "__metadata__", ()), *inner]


def is_text(annotation: Any) -> bool:
    """Whether a setting takes a string or a path, and cannot also be a number or a collection."""
    classes = _classes(annotation)
    others = [cls for cls in classes if cls is not str and not issubclass(cls, PathLike)]
    plain = others != classes and not any(issubclass(c, int | float | Collection) for c in others)
    return plain or Mark.FILE in marks(annotation)


def admits_function(annotation: Any) -> bool:
    return any(member in (Any, object) for member in members(annotation)) or _calls(annotation)


def _calls(annotation: Any) -> bool:
    """Whether a callable is among its types, or among those of their items."""
    items = (item for member in members(annotation) for item in typing.get_args(member))
    return any(issubclass(c, Callable) for c in _classes(annotation)) or any(map(_calls, items))  # type: ignore[arg-type]


def _classes(annotation: Any) -> list[type]:
    origins = (typing.get_origin(member) or member for member in members(annotation))
    return [origin for origin in origins if isinstance(origin, type)]


@functools.lru_cache(256)
def _field_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _group(address: str, value: Any, annotation: Any) -> Any:
    """Build a setting that is an optional dataclass of further settings."""
    group, *rest = typing.get_args(annotation) or [None]
    if rest != [types.NoneType] or not dataclasses.is_dataclass(group):
        return value
    if isinstance(value := value.parsed() if isinstance(value, Text) else value, annotation):
        return value
    if not isinstance(value, Mapping):
        first = dataclasses.fields(group)[0].name
        raise ShapingError(f"{address} has settings inside it. Write {address}.{first}=<value>.")
    return build(typing.cast(type, group), value, f"{address}.")


def _read_prose(path: Path) -> str:
    try:
        return " ".join(path.expanduser().read_text(encoding="utf-8-sig").split())
    except UnicodeDecodeError:
        raise ShapingError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
