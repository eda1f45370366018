"""A shaper as the plain data of an environment's ``spec``, which may be stored as JSON."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

from shaping.core.combinators import Sum, combine
from shaping.core.contract import Shaper
from shaping.core.scaling import Scaled
from shaping.core.shaper_wrapper import ShaperWrapper
from shaping.guards.catalog import GUARDS
from shaping.registry import METHODS, make
from shaping.utils.errors import ShapingError
from shaping.utils.settings import settings_of


class Held:
    """A shaper that plain data cannot describe. JSON refuses it, and copies of a spec share it."""

    def __init__(self, shaper: Shaper) -> None:
        self.shaper = shaper

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and (self is other or self.shaper == other.shaper)

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def describe(given: Shaper | str) -> Any:
    """Return what ``shaper_of`` turns into the same shaper."""
    if isinstance(given, str):
        return given
    # A judge's settings may name a private server, and a spec is published with a dataset.
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if not given.traits().has_service:
            data = json.loads(json.dumps(_arguments(given), default=dataclasses.asdict))
            if shaper_of(data) == given:
                return data
    return Held(given)


def shaper_of(given: Any) -> Shaper:
    """Return the shaper that ``wrap`` was given, by name, by description or as itself."""
    if isinstance(given, str):
        return make(given)
    if isinstance(given, Mapping) and "name" in given:
        return make(**given)
    if isinstance(given, Mapping) and "combine" in given:
        return combine(**{name: shaper_of(part) for name, part in given["combine"].items()})
    if isinstance(shaper := given.shaper if isinstance(given, Held) else given, Shaper):
        return shaper
    raise ShapingError(
        f"wrap got {given!r}, which is no shaper. Pass a name from shaping.available(), "
        "shaping.make(name, ...) or shaping.Potential(function)."
    )


def _arguments(shaper: Shaper) -> dict[str, Any]:
    """Return the arguments of ``make``, or under ``"combine"`` those of each member."""
    if type(shaper) is Sum:
        return {"combine": {name: _arguments(part) for name, part in shaper.members.items()}}
    own = {name: value for name, value in settings_of(shaper).items() if name != "inner"}
    if isinstance(shaper, Scaled):
        return _arguments(shaper.inner) | own
    if isinstance(shaper, ShaperWrapper):
        return _arguments(shaper.inner) | {_name_in(GUARDS, shaper): own}
    return {"name": _name_in(METHODS, shaper)} | own


def _name_in(classes: Mapping[str, Any], shaper: Shaper) -> str:
    return [name for name, cls in classes.items() if cls is type(shaper)][0]  # noqa: RUF015
