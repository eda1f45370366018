"""The guards by name, and putting them around a shaper."""

from collections.abc import Mapping
from typing import Any

from shaping.core.combinators import Sum
from shaping.core.contract import Shaper
from shaping.guards.adops import ADOPS
from shaping.guards.ensemble import Ensemble
from shaping.guards.gates import Gate, Progress
from shaping.guards.invariant import Invariant
from shaping.guards.references import Clip, Denoise, Reference
from shaping.guards.rollouts import Delta, Redistribute
from shaping.guards.weights import Anneal, Competence, Trust
from shaping.utils.errors import ShapingError, unknown
from shaping.utils.settings import build, checked, settings_of

# When a shaper has several guards, the one that comes first here is the innermost.
GUARDS: dict[str, type[Shaper]] = {
    "ensemble": Ensemble,
    **{cls.guard: cls for cls in (Denoise, Clip, Reference, Progress, Gate, Trust, Competence)},
    "anneal": Anneal,
    "invariant": Invariant,
    "delta": Delta,
    "redistribute": Redistribute,
    "adops": ADOPS,
}


def guard(shaper: Shaper, **guards: bool | Mapping[str, Any]) -> Shaper:
    """Put guards around ``shaper``, each as ``name=True`` or with a dict of its settings.

    They are ``ensemble``, ``denoise``, ``clip``, ``reference``, ``progress``, ``gate``, ``trust``,
    ``competence``, ``anneal``, ``invariant``, ``delta``, ``redistribute`` and ``adops``, from the
    inside out. ``ensemble`` joins the members of a sum, and the others guard each member.
    """
    if not isinstance(shaper, Shaper):
        raise ShapingError(f"guard got {shaper!r}, which is not a shaper. Use shaping.make.")
    if unknown_names := sorted(guards.keys() - GUARDS.keys()):
        raise unknown("guard", unknown_names[0], GUARDS)
    return guarded(shaper, guards, "")[0]


def guarded(
    shaper: Shaper, guards: Mapping[str, Any], prefix: str
) -> tuple[Shaper, dict[str, Any]]:
    """Do ``guard``, and return all the guards' settings too. ``prefix`` is as for ``build``."""
    resolved = {}
    template: Shaper
    for name, cls in GUARDS.items():
        wanted = guards.get(name, False)
        if isinstance(wanted, Mapping) or checked(prefix + name, wanted, bool):
            settings = dict(wanted) if isinstance(wanted, Mapping) else {}
            if cls is Ensemble:
                shaper = template = Ensemble.of(shaper, settings, f"{prefix}{name}.")
            else:
                template = build(cls, settings, f"{prefix}{name}.", fixed={"inner": shaper})
                shaper = _around_each(shaper, template)
            resolved[name] = own_settings(template)
    return shaper, resolved


def own_settings(wrapper: Shaper) -> dict[str, Any]:
    """Return a wrapper's settings, without the shapers inside it."""
    return {k: v for k, v in settings_of(wrapper).items() if k not in ("inner", "members")}


def _around_each(shaper: Shaper, template: Shaper) -> Shaper:
    if type(shaper) is not Sum or not shaper.traits().streams:
        return template.replace(inner=shaper)
    members = shaper.members.items()
    return Sum({k: _around_each(m, template) if m.traits().streams else m for k, m in members})
