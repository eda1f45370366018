"""Settings are dataclass fields. Their annotations state the allowed values, once."""

import dataclasses
import difflib
import enum
import pkgutil
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from shaping.utils.errors import ShapingError, choose, first_line, unknown

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[int, Field(gt=0)]
Width = Annotated[Size, Field(le=2**12)]  # of a layer
Natural = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

T = TypeVar("T")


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
    """Values that a task offers for one setting, by name. The first is the default."""

    def pick(self, setting: str, given: Any = None) -> Any:
        """Return what ``given`` names, or ``given`` itself if it is like none of the names."""
        if given is None:
            return next(iter(self.values()))
        if isinstance(given, str) and difflib.get_close_matches(given.lower(), self, cutoff=0.8):
            return self[choose(setting, given, self)]
        return given


def checked(name: str, value: Any, annotation: Any) -> Any:
    """Return ``value`` converted to ``annotation``, such as 1e6 to an integer."""
    config = ConfigDict(arbitrary_types_allowed=True)
    try:  # in a tuple, because pydantic takes no config for a bare dataclass
        (converted,) = TypeAdapter(tuple[annotation], config=config).validate_python((value,))
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(own := first.get("ctx", {}).get("error"), ShapingError):
            raise ShapingError(f"In {name}: {own}") from None  # the value may be long, or secret
        reason = first["msg"].replace("Input should", "it should")
        reason = reason.replace("a valid tuple", "a list in brackets, such as [a,b]")
        raise ShapingError(f"{name}={value!r} is not allowed: {reason}.") from None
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
    """Construct the dataclass ``cls``, refusing unknown, missing and nonsensical settings.

    ``prefix`` is how the user addresses these settings, such as ``"agent."``. ``also`` names
    settings that the caller has already taken out, so that a misspelling can be matched to them.
    ``fixed`` holds the fields that are not the user's to set.
    """
    values, annotations = dict(fixed or {}), typing.get_type_hints(cls, include_extras=True)
    fields = {prefix + f.name: f for f in dataclasses.fields(cls) if f.name not in values}  # type: ignore[arg-type]
    for key, value in settings.items():
        address = prefix + key
        if address not in fields:
            raise unknown("setting", address, [*fields, *(prefix + name for name in also)])
        name = fields[address].name
        value = _group(address, value, annotations[name])
        values[name] = checked(address, value, annotations[name])
    for address, field in fields.items():
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if field.name not in values and not has_default:
            raise ShapingError(f"Set {address}: {field.metadata.get('help', 'it is required')}.")
    return cls(**values)


def _group(address: str, value: Any, annotation: Any) -> Any:
    """Build a setting that is an optional dataclass of further settings."""
    group, *rest = typing.get_args(annotation) or [None]
    if rest != [type(None)] or not dataclasses.is_dataclass(group) or isinstance(value, annotation):
        return value
    if not isinstance(value, Mapping):
        first = dataclasses.fields(group)[0].name
        raise ShapingError(f"{address} has settings inside it. Write {address}.{first}=<value>.")
    return build(typing.cast(type, group), value, f"{address}.")


def imported(name: str, path: str) -> Any:
    """Return what the setting ``name`` refers to as ``module:attribute``."""
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # importing runs the user's code
        raise ShapingError(
            f"Cannot import {name}={path}. {first_line(error)}. Write module:name, "
            "for a module that is installed or in the working directory."
        ) from error


def settings_of(instance: Any) -> dict[str, Any]:
    """Return the settings that would build ``instance`` again."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
