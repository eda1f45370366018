"""The table of methods, and building a shaper from a name and its settings."""

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from shaping import terms
from shaping.core.combinators import RESERVED, Product, combine
from shaping.core.contract import Shaper
from shaping.core.heuristic import Heuristic
from shaping.core.scaling import Scaled
from shaping.guards.catalog import GUARDS, guarded, own_settings
from shaping.methods.exploration.airs import AIRS
from shaping.methods.exploration.auto import Auto
from shaping.methods.exploration.catalog import SCALES
from shaping.methods.generated_code.card import CARD
from shaping.methods.generated_code.progress_counts import ProgressCounts
from shaping.methods.imitation.airl import AIRL
from shaping.methods.imitation.csirl import CSIRL
from shaping.methods.imitation.gail import GAIL, GoalGAIL
from shaping.methods.instructions.eager import EAGER
from shaping.methods.instructions.learn import LEARN
from shaping.methods.instructions.similarity import (
    CaptionSimilarity,
    ImageSimilarity,
    TrajectorySimilarity,
)
from shaping.methods.learned.bilevel import BARFI, LIRPG, BiPaRS
from shaping.methods.learned.explors import ExploRS
from shaping.methods.learned.heron import HERON
from shaping.methods.learned.multi_fidelity import MultiFidelity
from shaping.methods.learned.teacher import ExpAdaRD, ExpRD
from shaping.methods.llm_feedback.baselines import ELLM, DirectScore
from shaping.methods.llm_feedback.episode_judge import EpisodeJudge
from shaping.methods.llm_feedback.motif import Motif
from shaping.methods.llm_feedback.oni import Classification, Ranking, Retrieval
from shaping.methods.llm_feedback.two_judges import TwoJudges
from shaping.methods.potentials.goal_distance import GoalDistance
from shaping.methods.potentials.pldm import PLDM
from shaping.methods.potentials.potential import Potential
from shaping.terms import Resolved, Settings
from shaping.utils.errors import ShapingError, choose
from shaping.utils.settings import (
    NamedOptions,
    build,
    checked,
    convert,
    imported,
    schema_of,
    settings_of,
)

# A method with several variants lists them, the default first.
METHODS: dict[str, type[Shaper] | dict[str, type[Shaper]]] = {
    "auto": Auto,
    "potential": Potential,
    "goal_distance": GoalDistance,
    "pldm": PLDM,
    **{bonus.name: bonus for bonus in SCALES},
    "airs": AIRS,
    "oni": {"retrieval": Retrieval, "classification": Classification, "ranking": Ranking},
    **{m.name: m for m in (Motif, ELLM, DirectScore, EpisodeJudge, ProgressCounts, CARD)},
    "eager": EAGER,
    "learn": LEARN,
    "goal_similarity": {
        "caption": CaptionSimilarity,
        "trajectory": TrajectorySimilarity,
        "image": ImageSimilarity,
    },
    **{m.name: m for m in (Heuristic, BARFI, BiPaRS, LIRPG, ExploRS, ExpRD, ExpAdaRD, HERON)},
    **{m.name: m for m in (GAIL, AIRL, GoalGAIL, CSIRL)},
    "multi_fidelity": {"steps": MultiFidelity, "captions": TwoJudges},
}
TERMS = "terms"  # the name of a sum whose settings list its terms
DEFAULT_ARMS = ("none", "re3")
_SCALE = [name for name in schema_of(Scaled) if name != "inner"]
# The scale of a bonus that is a later factor of a product.
_FACTOR = {"weight": 1.0, "center": False, "normalize": "bonus", "half_life": None}


def available() -> list[str]:
    """List the names that ``make``, ``wrap`` and ``shaping=`` accept."""
    return ["none", *METHODS]


def make(name: str, **settings: Any) -> Shaper:
    """Make a method by name, with its defaults and any ``settings``.

    ``"e3b+rnd"`` is a sum and ``"e3b*rnd"`` a product, whose members are set by
    ``e3b={"weight": 0.1}``. ``"module:name"`` is a class, a shaper or a function of your own. It
    also takes the arguments of ``guard``, such as ``invariant=True``.
    """
    return resolve(name, settings)[0]


def canonical(name: str) -> str:
    """Return a name, a sum or a product, spelled as ``available`` spells its members."""

    def spell(match: re.Match[str]) -> str:
        part = match[0].strip()
        return part if ":" in part else choose("shaping method", part, [*available(), TERMS])

    spelled = re.sub(r"(?:^|(?<=[+*]))[^+*]*", spell, str(name))
    if len(set(names := re.split(r"[+*]", spelled))) < len(names):
        raise ShapingError(f"{name!r} names a method twice. Use shaping.combine for that.")
    return spelled


def resolve(
    name: str,
    settings: Mapping[str, Any],
    task_defaults: Mapping[str, Any] | None = None,
    prefix: str = "",
) -> Resolved:
    """Return a shaper and all of its settings, defaults included.

    ``task_defaults``, such as a ``goal``, fill the fields that accept them (see ``static``) and
    that the user left out. Those under a method's name are for that method alone, and replace its
    defaults. ``prefix`` is as for ``build``.
    """
    name, settings, task_defaults = canonical(name), dict(settings), task_defaults or {}
    dropped = settings.pop("without", ()) if _may_have_terms(name) else ()
    make = _sum if re.search(r"[+*]", name) else _method
    shaper, resolved = make(name, settings, task_defaults, prefix)
    shaper, more = terms.without(shaper, dropped, prefix) if dropped else (shaper, {})
    return shaper, resolved | more


def _may_have_terms(name: str) -> bool:
    return "+" in name or name == TERMS or ("*" not in name and _built(name) is not None)


def _sum(name: str, settings: Settings, task_defaults: Mapping[str, Any], prefix: str) -> Resolved:
    products = [term.split("*") for term in name.split("+")]
    if any("none" in term and term[1:] for term in products):
        raise ShapingError(f"{name} multiplies by none, whose reward is zero. Leave it out.")
    guards = {key: settings.pop(key, False) for key in GUARDS}
    addresses = members(name)
    for key, value in settings.items():
        if key not in addresses.values() or not isinstance(value, Mapping):
            raise ShapingError(
                f"In {name}, a setting belongs to one member. Write "
                f"{prefix}{addresses[products[0][0]]}.weight, for example, not {prefix}{key}."
            )
    streams: dict[str, Shaper] = {}
    resolved: Settings = {}
    for term in products:
        factors: dict[str, Shaper] = {}
        for factor in term:
            key = addresses[factor]
            own = dict(settings.get(key, {}))
            if factors and METHODS.get(factor) in tuple(SCALES):
                own = _FACTOR | own
            factors[key], resolved[key] = _method(factor, own, task_defaults, f"{prefix}{key}.")
        if len(factors) > 1:
            product = _product(factors)
            factors = {product.name: product}
        streams |= factors
    whole = combine(**streams) if products[1:] else next(iter(streams.values()))
    shaper, around = guarded(whole, guards, prefix)
    return shaper, resolved | around


def members(name: str) -> dict[str, str]:
    """Return the address of each method in a ``canonical`` name."""
    return _addresses(re.split(r"[+*]", name))


def schema(name: str, settings: Mapping[str, Any]) -> Settings:
    """Return the annotations of the settings that ``resolve`` takes, those of all variants too."""
    addresses, own = members(name := canonical(name)), dict[str, Any]()
    if name == TERMS:
        listed = {key: convert(value, None) for key, value in settings.items()}
        return GUARDS | {
            key: {"method": str} | schema(term["method"], term)
            for key, term in listed.items()
            if isinstance(term, dict) and "method" in term
        }
    if name in addresses and (shaper := _built(name)):
        return terms.schema(shaper)
    if name in addresses:
        method = METHODS.get(name) or (Shaper if name == "none" else _import(name))
        for cls in method.values() if isinstance(method, dict) else [method]:
            own |= (schema_of(Scaled) if cls in SCALES else {}) | schema_of(cls)
        arms = convert(settings.get("arms", DEFAULT_ARMS), None) if method is AIRS else ()
        addresses = _addresses([*map(canonical, arms)]) if isinstance(arms, list | tuple) else {}
    for member, key in addresses.items():
        given = convert(settings.get(key), None)
        own[key] = schema(member, given if isinstance(given, dict) else {})
    return GUARDS | own


def _addresses(names: list[str]) -> dict[str, str]:
    """Return the name of each method's stream, by which its settings are addressed."""
    addresses = {name: _address(name) for name in names}
    if len(set(addresses.values())) < len(names):
        raise ShapingError(f"Two of {names} have one stream name. Give each its own `name`.")
    return addresses


def _address(name: str) -> str:
    if ":" not in name:
        return name
    return re.split("[:.]", name)[-1] if _built(name) else _import(name).name


def _product(factors: dict[str, Shaper]) -> Shaper:
    """Multiply. The first factor's scale applies to the whole, times the others' weights."""
    (key, first), *later = factors.items()
    if not isinstance(first, Scaled):
        return Product(factors)
    scaled = {name: factor for name, factor in later if isinstance(factor, Scaled)}
    bare = {key: first.inner} | {name: f.replace(weight=1.0) for name, f in scaled.items()}
    weight = first.weight * math.prod(factor.weight for factor in scaled.values())
    return first.replace(inner=Product(factors | bare), weight=weight)


def _built(name: str) -> Shaper | None:
    """Return the reward that ``name`` refers to, unless it is a method's name or a class."""
    if ":" not in name or isinstance(found := imported("shaping", name), type):
        return None
    return found if isinstance(found, Shaper) else Heuristic(aux=found) if callable(found) else None


def _import(path: str) -> type[Shaper]:
    method = imported("shaping", path)
    if not (isinstance(method, type) and issubclass(method, Shaper)):
        raise ShapingError(
            f"{path} is not a subclass of shaping.Shaper. Name the class of a method, a reward "
            "from shaping.combine, or a function of one step."
        )
    if method.name in RESERVED:
        raise ShapingError(f"The stream {method.name!r} is reserved. Give {path} another name.")
    return method


def _method(name: str, settings: Settings, defaults: Mapping[str, Any], prefix: str) -> Resolved:
    """Build one method inside its guards."""
    if name == "none":
        if own := settings.keys() - {"redistribute"}:  # that guard can move the task reward
            raise ShapingError(
                f"The method 'none' has no settings. Choose a method, or {TERMS!r} to list terms, "
                f"or leave out {prefix}{min(own)}."
            )
        return guarded(combine(), settings, prefix)
    if name == TERMS:
        return _listed(settings, defaults, prefix)
    if built := _built(name):
        return terms.adjusted(built, settings, prefix)
    method, chosen = METHODS.get(name) or _import(name), {}
    if isinstance(method, dict):
        chosen = {"variant": _variant(method, settings, prefix)}
        method = method[chosen["variant"]]
    fields = schema_of(method)
    guards = {key: settings.pop(key, False) for key in GUARDS.keys() - fields}
    known = [*fields, *(_SCALE if method in SCALES else ())]
    settings = {k: v for k, v in defaults.get(name, {}).items() if k in known} | settings
    if method is AIRS:
        arms, chosen = _arms(settings, defaults, prefix)
        shaper: Shaper = build(AIRS, settings, prefix, [*chosen, *GUARDS], {"inner": arms})
        resolved = own_settings(shaper)
    else:
        settings = _with_task_defaults(method, settings, defaults, prefix)
        if method in SCALES and "weight" not in settings:  # a stated weight is in the task's units
            settings.setdefault("unit", defaults.get("bonus_unit"))
        shaper, resolved = _scaled(method, settings, prefix, [*chosen, *GUARDS])
    shaper, around = guarded(shaper, guards, prefix)
    return shaper, chosen | resolved | around


def _listed(settings: Settings, defaults: Mapping[str, Any], prefix: str) -> Resolved:
    """Build the sum of the terms in ``settings``, each of which names its ``method``."""
    shapers, resolved, guards = {}, {}, {}
    for key, own in settings.items():
        if isinstance(own, Mapping) and "method" in own:
            terms.require_addressable(key, own, prefix)
            name = canonical((own := dict(own)).pop("method"))
            shapers[key], own = resolve(name, own, defaults, f"{prefix}{key}.")
            resolved[key] = {"method": name} | own
        elif key in GUARDS:
            guards[key] = own
        else:
            raise ShapingError(f"Set {prefix}{key}.method to a method, or to module:function.")
    if not shapers:
        raise ShapingError(f"List a term, as in {prefix}forward.method=my_rewards:forward.")
    shaper, around = guarded(combine(**shapers), guards, prefix)
    return shaper, resolved | around


def _variant(variants: Mapping[str, type[Shaper]], settings: Settings, prefix: str) -> str:
    """Take the variant out of ``settings``, and refuse a setting that belongs to another."""
    chosen = choose(f"{prefix}variant", settings.pop("variant", next(iter(variants))), variants)
    for key in sorted(settings.keys() - schema_of(variants[chosen]) - GUARDS.keys()):
        if owners := [name for name, cls in variants.items() if key in schema_of(cls)]:
            raise ShapingError(
                f"The variant {chosen} has no {prefix}{key}. Leave it out, or set "
                f"{prefix}variant={owners[0]}."
            )
    return chosen


def _scaled(method: type[Shaper], settings: Settings, prefix: str, also: list[str]) -> Resolved:
    """Build a method, and put ``Scaled`` around it if it is an exploration bonus."""
    if method not in SCALES:
        return (shaper := build(method, settings, prefix, also)), settings_of(shaper)
    scale = SCALES[method] | {key: settings.pop(key) for key in _SCALE if key in settings}
    bonus = build(method, settings, prefix, [*also, *_SCALE])
    scaled = build(Scaled, scale, prefix, fixed={"inner": bonus})
    return scaled, own_settings(scaled) | settings_of(bonus)


def _with_task_defaults(
    method: type[Shaper], settings: Settings, defaults: Mapping[str, Any], prefix: str
) -> Settings:
    filled = {}
    for field in dataclasses.fields(method):
        name, given = field.name, defaults.get(field.name)
        default = given.pick(name) if isinstance(given, NamedOptions) else given
        if given is not None and _takes(field, schema_of(method)[name], default):
            filled[name] = default
            if isinstance(given, NamedOptions) and name in settings:
                settings[name] = given.pick(prefix + name, settings[name])
    return filled | settings


def _takes(field: dataclasses.Field[Any], annotation: Any, default: Any) -> bool:
    """Whether a task default is meant for this field. See ``static``."""
    if (declared := field.metadata.get("from_task")) is not None:
        return declared
    if field.default not in (None, MISSING) or field.default_factory is not MISSING:
        return False
    try:
        checked(field.name, default, annotation)
    except ShapingError:
        return False
    return True


def _arms(settings: Settings, defaults: Mapping[str, Any], prefix: str) -> Resolved:
    """Take the arms of AIRS, and their own settings, out of ``settings``."""
    arms = settings.pop("arms", DEFAULT_ARMS)
    if not isinstance(arms, Mapping | list | tuple) or len(arms) < 2:
        raise ShapingError(
            f"{prefix}arms={arms!r} leaves nothing to choose. List two methods or more, as in "
            "[none,re3,e3b], or in Python pass a dict of shapers."
        )
    if isinstance(arms, Mapping):
        return combine(**arms), {}
    names = [canonical(arm) for arm in arms]
    if any(re.search(r"[+*]|^airs$", name) for name in names):
        raise ShapingError(f"List single bonuses in {prefix}arms, or pass a dict of shapers.")
    shapers, resolved = {}, dict[str, Any](arms=names)
    for name, key in _addresses(names).items():
        own = checked(prefix + key, settings.pop(key, {}), dict)
        shapers[key], resolved[key] = _method(name, own, defaults, f"{prefix}{key}.")
    return combine(**shapers), resolved
