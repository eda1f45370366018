"""A sweep's search space: for each method, the settings that are fixed and those that vary."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Self

import optuna

from experiments.cli.command_line import flatten
from experiments.runs import run_config, user_code
from experiments.sweep import default_ranges, ranges
from shaping import registry
from shaping.utils.errors import NotANumberError, ShapingError, unknown
from shaping.utils.settings import convert

Arguments = dict[str, Any]  # those of experiments.run
PROBES = 8  # corners of a space may be invalid, but not all of so many points
_ONLY_IN_A_RUN = ("resume", "start", "snapshots", "stop_at_success")


@dataclasses.dataclass(frozen=True)
class Space:
    """Each attribute is plain data, by method and then by setting.

    Attributes:
        first: The values of the method's first trial, by Optuna's names for them.
    """

    fixed: dict[str, Arguments]
    searched: dict[str, dict[str, str]]
    first: dict[str, Arguments]

    @classmethod
    def of(cls, arguments: Mapping[str, Any], from_file: Collection[str] = ()) -> Self:
        """Read and check the arguments of a run, of which some are ranges."""
        typed = {key: value for key, value in arguments.items() if not key.startswith("first.")}
        firsts = {key.removeprefix("first."): arguments[key] for key in arguments.keys() - typed}
        methods = _methods(typed.pop("shaping", "none"))
        varied = {
            k: v for k, v in typed.items() if ranges.is_range(k, v, _annotation(k, arguments))
        }
        _check_keys(typed, varied)
        space, tuned = cls({}, {}, {}), any(key.startswith("shaping.") for key in varied)
        for method in methods:
            own, its_ranges = (_addressed(each, method, methods) for each in (typed, varied))
            searched = {k: own.pop(k) for k in list(own) if (k, own[k]) in its_ranges.items()}
            space.fixed[method], space.searched[method] = own | {"shaping": method}, searched
        for method, fixed in space.fixed.items():
            # If one method is tuned, a method without ranges gets its default ones.
            searched = space.searched[method]
            if not varied or (tuned and not any(k.startswith("shaping.") for k in searched)):
                defaults = default_ranges.of(config := _resolved(fixed))
                keys = [k for k in defaults if not varied or k.startswith("shaping.")]
                added = {key: defaults[key] for key in keys if key not in fixed}
                searched |= added
                # These ranges lie around the default weights, and so keep those weights' units.
                units = [key.removesuffix("weight") + "unit" for key in added]
                fixed |= {key: None for key in units if flatten(config).get(key, 1) is None}
        if not (methods[1:] or space.searched[methods[0]]):
            raise ShapingError("Every setting is fixed. Give one a range, such as interval(0,1).")
        for method in methods:
            filed = _addressed(dict.fromkeys(from_file), method, methods)
            space._refuse_decimal_commas(method, filed)
            space.first[method] = space._first(method, _addressed(firsts, method, methods))
        return space

    def suggest(self, trial: optuna.trial.BaseTrial) -> Arguments:
        method, *others = self.fixed
        if others:
            method = str(trial.suggest_categorical("shaping", list(self.fixed)))
        return self._suggest_for(method, trial)

    def code_hashes(self) -> list[str | None]:
        """Return the hash of the user's code, for each method."""
        for method in self.fixed:
            self._require_a_valid_point(method)  # this imports the code
        return [user_code.code_hash(self.fixed[m] | self.searched[m]) for m in self.fixed]

    def inputs(self) -> dict[str, str]:
        """Return the digests of whatever any trial's settings may refer to."""
        settings = [pair for fixed in self.fixed.values() for pair in fixed.items()]
        for key, text in (pair for own in self.searched.values() for pair in own.items()):
            if isinstance(choice := ranges.read(key, text), ranges.Choice):
                settings.append((key, list(choice.values.values())))
        return user_code.inputs(settings)

    def __str__(self) -> str:
        named = {"shaping": f"choice({','.join(self.fixed)})"} if len(self.fixed) > 1 else {}
        for method, searched in self.searched.items():
            named |= {self._name(method, key): text for key, text in searched.items()}
        return "\n".join(f"  {name}={text}" for name, text in named.items())

    def _suggest_for(self, method: str, trial: optuna.trial.BaseTrial) -> Arguments:
        return self.fixed[method] | {
            key: ranges.read(key, text).suggest(trial, self._name(method, key))
            for key, text in self.searched[method].items()
        }

    def _name(self, method: str, key: str) -> str:
        """Among several methods, each has parameters of its own, and all share the agent's."""
        return key.replace("shaping.", f"shaping.{method}.", 1 if len(self.fixed) > 1 else 0)

    def _first(self, method: str, wanted: Arguments) -> Arguments:
        """Take each default, or the nearest value of its range, unless another is ``wanted``."""
        self._require_a_valid_point(method)
        searched, first = self.searched[method], {"shaping": method} if len(self.fixed) > 1 else {}
        for key in wanted.keys() - searched.keys():
            raise unknown("searched setting", f"first.{key}", [f"first.{k}" for k in searched])
        try:
            config = flatten(_resolved(self.fixed[method]))
        except ShapingError:  # a searched setting has no default
            config = {}
        for key, text in searched.items():
            nearest = ranges.read(key, text).nearest(wanted.get(key, config.get(key)))
            if key in wanted and str(nearest) != str(wanted[key]) and nearest != wanted[key]:
                raise ShapingError(f"first.{key}={wanted[key]} is outside {text}. Widen the range.")
            first[self._name(method, key)] = nearest
        return first

    def _refuse_decimal_commas(self, method: str, from_file: Collection[str]) -> None:
        """``0,5`` is a choice for a whole number, but is ambiguous for a fraction."""
        for key, text in self.searched[method].items():
            if (number := ranges.as_decimal(text, typed=key not in from_file)) is None:
                continue
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
            try:
                config = _resolved(self._suggest_for(method, study.ask()) | {key: number})
            except ShapingError:
                continue
            if not isinstance(flatten(config).get(key), int):
                raise ShapingError(
                    f"{key} is {text}, which may be one number or a choice of two. Write "
                    f"{text.replace(',', '.')} or choice({text})."
                )

    def _require_a_valid_point(self, method: str) -> None:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        for left in reversed(range(PROBES)):
            arguments = self._suggest_for(method, study.ask())
            try:
                _resolved(arguments)
                return
            except ShapingError:
                if not left:
                    raise


def as_data(arguments: Arguments) -> Arguments:
    """Do ``run_config.as_data`` for a sweep, whose arguments may be for several methods."""
    return {key: convert(value, _annotation(key, arguments)) for key, value in arguments.items()}


def _annotation(key: str, arguments: Mapping[str, Any]) -> Any:
    """Return the annotation of ``key`` under the first of the sweep's methods that has it."""
    methods = _methods(arguments.get("shaping", "none"))
    for method in methods:
        run = _addressed(arguments, method, methods) | {"shaping": method}
        for own_key in _addressed({key.removeprefix("first."): None}, method, methods):
            if (annotation := run_config.annotation_of(own_key, run)) is not None:
                return annotation
    return None


def _resolved(arguments: Arguments) -> Arguments:
    """Return the config of a run with these arguments."""
    try:
        return run_config.resolve(run_config.compose(arguments)).config
    except NotANumberError as error:
        raise ShapingError(f"{error} To search {error.setting}, write {ranges.FORMS}.") from None


def _methods(typed: Any) -> list[str]:
    names = [typed]
    if ranges.is_range("shaping", typed):
        if not isinstance(choice := ranges.read("shaping", typed), ranges.Choice):
            raise ShapingError("List the methods, as in shaping=choice(rnd,count).")
        names = list(choice.values)
    spelled = [name if str(name).startswith("run:") else registry.canonical(name) for name in names]
    return list(dict.fromkeys(spelled))


def _members(method: str) -> list[str]:
    has_none = method == "none" or method.startswith("run:")
    return [] if has_none else list(registry.members(method).values())


def _addressed(arguments: Mapping[str, Any], method: str, methods: list[str]) -> Arguments:
    """Return what concerns ``method``. Among several, ``shaping.rnd.weight`` is for RND alone."""
    if not methods[1:]:
        return dict(arguments)
    members, all_members = _members(method), {m for other in methods for m in _members(other)}
    common, own = {}, {}
    for key, value in arguments.items():
        group, _, rest = key.partition(".")
        member, _, setting = rest.partition(".")
        if group != "shaping" or (member not in all_members and members):
            common[key] = value
        elif member in members:
            own[key if members[1:] else f"shaping.{setting}"] = value
    return common | own


def _check_keys(typed: Arguments, varied: Arguments) -> None:
    for key, value in typed.items():
        if key in _ONLY_IN_A_RUN and value:
            raise ShapingError(f"A sweep has no {key}. Leave it out.")
        if key in varied and not key.startswith(("shaping.", "agent.", "task_w")):
            raise ShapingError(
                f"{key} cannot vary within a sweep. Give it one value, and sweep again for another."
            )
