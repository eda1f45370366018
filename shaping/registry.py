"""Methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shaping.combinators import combine
from shaping.contract import Shaper
from shaping.errors import ShapingError, choose
from shaping.intrinsic.counts import Count, FirstVisit
from shaping.llm.oni import Classification, Ranking, Retrieval
from shaping.potentials.goal_distance import GoalDistance
from shaping.potentials.invariant import Invariant
from shaping.potentials.potential import Potential
from shaping.settings import build, checked, imported, settings_of

# A method with several variants lists them, the default first.
METHODS: dict[str, type[Shaper] | dict[str, type[Shaper]]] = {
    "potential": Potential,
    "goal_distance": GoalDistance,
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
    ``"module:Class"`` names a method of your own. ``invariant=True``, or a dict of ``invariant``'s
    settings, applies that function.
    """
    return resolve(name, settings)[0]


def member_names(name: str) -> list[str]:
    """Return the methods that ``name`` adds up, spelled as ``available`` spells them."""
    parts = [part.strip() for part in str(name).split("+")]
    names = [part if ":" in part else choose("shaping method", part, available()) for part in parts]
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
    # A member is addressed by the name of its stream.
    members = {_import(n).name if ":" in n else n: n for n in names}
    if len(members) < len(names):
        raise ShapingError(f"Two members of {name} have one stream name. Give each its own `name`.")
    for key, value in settings.items():
        if key not in members or not isinstance(value, Mapping):
            raise ShapingError(
                f"In the sum {name}, a setting belongs to one member. "
                f"Write {prefix}{next(iter(members))}.weight, for example, not {prefix}{key}."
            )
    parts = {
        k: resolve(n, settings.get(k, {}), offered, f"{prefix}{k}.") for k, n in members.items()
    }
    shapers = {key: shaper for key, (shaper, _) in parts.items()}
    return combine(**shapers), {key: resolved for key, (_, resolved) in parts.items()}


def _import(path: str) -> type[Shaper]:
    method = imported("shaping", path)
    if not (isinstance(method, type) and issubclass(method, Shaper)):
        raise ShapingError(f"{path} is no subclass of shaping.Shaper. Name the class of a method.")
    return method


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
    method, chosen = METHODS.get(name) or _import(name), {}
    invariance = settings.pop("invariant", False)
    if isinstance(method, dict):
        variant = choose(f"{prefix}variant", settings.pop("variant", next(iter(method))), method)
        method, chosen = method[variant], {"variant": variant}
    known = {f.name: offered[f.name] for f in dataclasses.fields(method) if f.name in offered}
    shaper = build(method, known | settings, prefix, also=[*chosen, "invariant"])
    resolved = chosen | settings_of(shaper)
    if not isinstance(invariance, Mapping):
        if not checked(f"{prefix}invariant", invariance, bool):
            return shaper, resolved
        invariance = {}
    outer = build(Invariant, {**invariance, "inner": shaper}, f"{prefix}invariant.")
    own = {key: value for key, value in settings_of(outer).items() if key != "inner"}
    return outer, resolved | {"invariant": own}
