"""Methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shaping.combinators import combine
from shaping.contract import Shaper
from shaping.errors import ShapingError, choose
from shaping.intrinsic.counts import Count, FirstVisit
from shaping.llm.oni import Classification, Ranking, Retrieval
from shaping.potentials.potential import Potential
from shaping.settings import build, settings_of

# A method with several variants lists them, the default first.
METHODS: dict[str, type[Shaper] | dict[str, type[Shaper]]] = {
    "potential": Potential,
    "count": Count,
    "first_visit": FirstVisit,
    "oni": {"retrieval": Retrieval, "classification": Classification, "ranking": Ranking},
}


def available() -> list[str]:
    """List the names that ``make``, ``wrap`` and ``shaping=`` accept."""
    return ["none", *METHODS]


def make(name: str, **settings: Any) -> Shaper:
    """Make a method by name, with its defaults and any ``settings``.

    ``"count+first_visit"`` is a sum, whose members are set by ``count={"weight": 0.1}``.
    """
    return resolve(name, settings)[0]


def member_names(name: str) -> list[str]:
    """Return the methods that ``name`` adds up, spelled as ``available`` spells them."""
    names = [choose("shaping method", part.strip(), available()) for part in str(name).split("+")]
    if len(set(names)) < len(names):
        raise ShapingError(f"{name!r} names a method twice. Use shaping.combine for that.")
    return names


def resolve(
    name: str,
    settings: Mapping[str, Any],
    offered: Mapping[str, Any] | None = None,
    prefix: str = "",
) -> tuple[Shaper, dict[str, Any]]:
    """Return a shaper and all of its settings, defaults included.

    ``offered`` holds what a task knows, such as its ``goal``. Each method takes from it the
    settings that it has and that the user left out. ``prefix`` is as for ``build``.
    """
    names = member_names(name)
    if len(names) == 1:
        return _resolve_method(names[0], dict(settings), offered or {}, prefix)
    for key, value in settings.items():
        if key not in names or not isinstance(value, Mapping):
            raise ShapingError(
                f"In the sum {name}, a setting belongs to one member. "
                f"Write {prefix}{names[0]}.weight, for example, not {prefix}{key}."
            )
    parts = {n: resolve(n, settings.get(n, {}), offered, f"{prefix}{n}.") for n in names}
    members = {n: shaper for n, (shaper, _) in parts.items()}
    return combine(**members), {n: resolved for n, (_, resolved) in parts.items()}


def _resolve_method(
    name: str, settings: dict[str, Any], offered: Mapping[str, Any], prefix: str
) -> tuple[Shaper, dict[str, Any]]:
    if name == "none":
        if settings:
            raise ShapingError(
                f"The method 'none' has no settings. Choose a method, or leave out "
                f"{prefix}{min(settings)}."
            )
        return combine(), {}
    method, chosen = METHODS[name], {}
    if isinstance(method, dict):
        variant = choose(f"{prefix}variant", settings.pop("variant", next(iter(method))), method)
        method, chosen = method[variant], {"variant": variant}
    known = {f.name: offered[f.name] for f in dataclasses.fields(method) if f.name in offered}
    shaper = build(method, known | settings, prefix, also=chosen)
    return shaper, chosen | settings_of(shaper)
