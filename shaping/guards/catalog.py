"""The guards by name, and putting them round a shaper."""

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

# Of several, the first here is the innermost.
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
    """Put guards round ``shaper``, each as ``name=True`` or with a dict of its settings.

    They are ``ensemble``, ``denoise``, ``clip``, ``reference``, ``progress``, ``gate``, ``trust``,
    ``competence``, ``anneal``, ``invariant``, ``delta``, ``redistribute`` and ``adops``, from the
    inside out. ``ensemble`` joins the members of a sum, and the others guard each member.
    """
    if not isinstance(shaper, Shaper):
        raise ShapingError(f"guard got {shaper!r}, which is no shaper. Pass shaping.make(name).")
    if strangers := sorted(guards.keys() - GUARDS.keys()):
        raise unknown("guard", strangers[0], GUARDS)
    return guarded(shaper, guards, "")[0]


def guarded(
    shaper: Shaper, guards: Mapping[str, Any], prefix: str
) -> tuple[Shaper, dict[str, Any]]:
    """Do ``guard``, and return all the guards' settings too. ``prefix`` is as for ``build``."""
    resolved = {}
    pattern: Shaper
    for name, cls in GUARDS.items():
        wanted = guards.get(name, False)
        if isinstance(wanted, Mapping) or checked(prefix + name, wanted, bool):
            settings, address = (
                dict(wanted) if isinstance(wanted, Mapping) else {},
                f"{prefix}{name}.",
            )
            if cls is Ensemble:
                shaper = pattern = Ensemble.of(shaper, settings, address)
            else:
                pattern = build(cls, settings, address, fixed={"inner": shaper})
                shaper = _around_each(shaper, pattern)
            own = settings_of(pattern).items()
            resolved[name] = {key: value for key, value in own if key not in ("inner", "members")}
    return shaper, resolved


def _around_each(shaper: Shaper, pattern: Shaper) -> Shaper:
    if type(shaper) is not Sum or not shaper.traits().streams:
        return pattern.replace(inner=shaper)
    members = shaper.members.items()
    return Sum({k: _around_each(m, pattern) if m.traits().streams else m for k, m in members})
