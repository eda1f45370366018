"""Settings for a reward that the user has built, such as ``energy.weight`` for one of its terms."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from shaping.core.combinators import Sum
from shaping.core.contract import Shaper
from shaping.core.scaling import Scaled
from shaping.guards.catalog import GUARDS, guarded, own_settings
from shaping.utils.errors import ShapingError, choose, unknown
from shaping.utils.settings import checked, schema_of

Settings: TypeAlias = dict[str, Any]
Resolved: TypeAlias = tuple[Shaper, Settings]

_GUARD_NAMES = {cls: name for name, cls in GUARDS.items()}


def adjusted(shaper: Shaper, settings: Mapping[str, Any], prefix: str) -> Resolved:
    """Return ``shaper`` with ``settings``, and all of its settings that are plain data.

    A guard that it has already is changed or removed, and any other is put around it.
    """
    rest = dict(settings)
    changed, resolved = _taking(shaper, rest, prefix)
    for key in rest.keys() - GUARDS.keys():
        raise unknown("setting", prefix + key, [prefix + name for name in schema(shaper)])
    changed, around = guarded(changed, rest, prefix)
    return changed, resolved | around


def schema(shaper: Shaper) -> Settings:
    """Return the annotations of the settings that ``adjusted`` takes."""
    if type(shaper) is Sum:
        own = {name: schema(term) for name, term in shaper.members.items()}
        return GUARDS | {name.lower(): own[name] for name in own} | own
    inner = schema(inside) if (inside := _inner(shaper)) else GUARDS
    return inner if type(shaper) in _GUARD_NAMES else inner | _fields(shaper)


def without(shaper: Shaper, names: Any, prefix: str) -> Resolved:
    """Leave some terms out of a sum."""
    names = checked(f"{prefix}without", [names] if isinstance(names, str) else names, list[str])
    if type(shaper) is not Sum:
        raise ShapingError(f"This reward is not a sum of terms. Leave out {prefix}without.")
    dropped = [n if n in shaper.members else choose("term", n, shaper.members) for n in names]
    kept = {name: term for name, term in shaper.members.items() if name not in dropped}
    return Sum(kept), {"without": dropped}


def require_addressable(term: str, settings: Any, prefix: str) -> None:
    if term in ("name", "without") or "." in term:
        raise ShapingError(f"In a run's settings, a term cannot be called {term!r}. Rename it.")
    if not isinstance(settings, Mapping):
        raise ShapingError(f"{prefix}{term} is a term. Write {prefix}{term}.weight, for example.")


def _taking(shaper: Shaper, settings: Settings, prefix: str) -> Resolved:
    """Apply those of ``settings`` that belong to ``shaper``, and take them out."""
    if type(shaper) is Sum:
        return _of_terms(shaper, settings, prefix)
    guard, inner = _GUARD_NAMES.get(type(shaper)), _inner(shaper)
    if not guard:
        shaper, own = _replaced(shaper, settings, prefix)
    elif isinstance(given := settings.pop(guard, {}), Mapping):
        shaper, values = _replaced(shaper, given := dict(given), f"{prefix}{guard}.")
        for key in given:
            raise unknown(f"setting of {prefix}{guard}", key, _fields(shaper))
        own = {guard: values}
    elif checked(prefix + guard, given, bool) or not inner:
        own = {guard: _replaced(shaper, {}, prefix)[1]}
    else:
        inner, resolved = _taking(inner, settings, prefix)
        return inner, resolved | {guard: False}
    if not inner:
        return shaper, own
    inner, resolved = _taking(inner, settings, prefix)
    return shaper.replace(inner=inner), resolved | own


def _of_terms(shaper: Sum, settings: Settings, prefix: str) -> Resolved:
    terms, resolved = {}, {}
    for name, term in shaper.members.items():
        own: Settings = {}
        for key in {name, name.lower()} - (shaper.members.keys() - {name}):  # typed in lower case
            require_addressable(name, given := settings.pop(key, {}), prefix)
            own = own | given if key != name else given | own
        terms[name], resolved[name] = adjusted(term, own, f"{prefix}{name}.")
    return Sum(terms), resolved


def _replaced(shaper: Shaper, settings: Settings, prefix: str) -> Resolved:
    """Set one layer's own fields. A value that it already has is not checked again."""
    own = own_settings(shaper)
    plain = {key: own[key] for key in own if isinstance(own[key], int | float | str | None)}
    given = {key: settings.pop(key) for key in _fields(shaper).keys() & settings.keys()}
    changes = {
        key: checked(prefix + key, value, _fields(shaper)[key])
        for key, value in given.items()
        if key not in plain or value != plain[key]
    }
    return shaper.replace(**changes), plain | changes


def _fields(shaper: Shaper) -> Settings:
    return {key: schema_of(type(shaper))[key] for key in own_settings(shaper)}


def _inner(shaper: Shaper) -> Shaper | None:
    """Return what a guard or a bonus's scale is around."""
    return getattr(shaper, "inner", None) if type(shaper) in (Scaled, *_GUARD_NAMES) else None
