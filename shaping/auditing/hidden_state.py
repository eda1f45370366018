"""Whatever a reward depends on besides the step itself, such as a wrapper's memory.

A tabular model is correct only if all of that is the same whenever the task is in the same state.
We therefore follow everything that the wrappers can reach: attributes, closures, and the globals
that their code names. Anything that cannot be read raises ``Inexact``.
"""

import collections
import dis
import functools
import io
import logging
import pickle
import random
import sys
import types
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import jax
import numpy as np

from shaping.auditing.errors import Inexact
from shaping.runtime.stateful_shaper import StatefulShaper

# Their functions keep no state in globals, and are not searched. Their objects are.
_LIBRARIES = sys.stdlib_module_names | {
    *("numpy", "scipy", "jax", "jaxlib", "flax", "optax", "torch", "pandas", "_pytest"),
    *("gymnasium", "minigrid", "stable_baselines3", "shaping"),
}
# Names by which code reaches randomness, the time, files, or variables that it does not spell out.
_OUTSIDE = {
    *("default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "uuid"),
    *("time", "datetime", "open", "read_text", "read_bytes", "loadtxt", "environ", "getenv"),
    *("socket", "urllib", "subprocess", "eval", "exec", "globals"),
}
_HARMLESS_AS_ATTRIBUTES = frozenset({"time", "open", "eval"})
_RNG_CONSTRUCTORS = (
    np.random.default_rng,
    np.random.RandomState,
    random.Random,
    random.SystemRandom,
)
# These only record statistics, so an attribute of theirs matters only to code that names it.
_BOOKKEEPERS = frozenset(
    ["TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Monitor"]
)
_GYMNASIUM_INTERNALS = frozenset(
    {"env", "_saved_kwargs", "_cached_spec", "_metadata", "_np_random"}
)
_BASES = frozenset({"gymnasium.core", "gymnasium.utils.record_constructor", "typing", "builtins"})
_NOT_IN_A_STEP = frozenset({"__init__", "__repr__", "__str__", "__deepcopy__", "render", "close"})
_STATELESS = (gym.envs.registration.EnvSpec, logging.Logger, types.GetSetDescriptorType)
_CONTAINERS = (dict, list, set, tuple, collections.deque, random.Random, functools.partial)

Env = gym.Env[Any, Any]
Reading = dict[tuple[int, str], Hashable]  # by layer, and a name for the report


def layers_of(env: Env) -> list[Env]:
    """Return the wrappers from the outside in, and then the bare environment."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def difference(one: Reading, other: Reading) -> str | None:
    """Name something in which two readings differ."""
    return min((name for (_, name), _ in one.items() ^ other.items()), default=None)


def rng_state(env: Env) -> Any:
    return env.np_random.bit_generator.state


def global_rng_state() -> Hashable:
    """Return the state of the process's shared random generators."""
    torch = sys.modules.get("torch")
    shared = random.getstate(), np.random.get_state()
    return pickle.dumps((shared, torch and torch.get_rng_state().numpy()))


class HiddenState:
    """Reads the hidden state of the layers of one environment.

    Attributes:
        names: The names that the users' code reads, and its strings, which ``getattr`` may take.

    Args:
        but: A layer that is the audit's own.
    """

    def __init__(self, env: Env, but: Env | None = None) -> None:
        self._own = {id(layer) for layer in layers_of(env)}
        self.layers = [layer for layer in layers_of(env) if layer is not but]
        self.names: set[str] = set()
        self._obstacles: list[str] = []
        self._met: set[int] = set()
        self._left_out = _NOT_IN_A_STEP
        self._codes: dict[types.CodeType, tuple[list[str], str | None]] = {}
        self.names = self.names_in(self.layers)

    @property
    def unread(self) -> set[str]:
        """The attributes that Gymnasium sets in a bare environment and no user's code reads."""
        notes = "lastaction", "_np_random_seed"
        return {name for name in notes if not self.names & {name, name.lstrip("_")}}

    def reaches(self, original: Env, reward: Any) -> bool:
        """Whether ``reward`` or these layers, which are a copy, hold any part of ``original``."""
        self._left_out = frozenset()
        self.names_in(self.layers, reward)
        layers = layers_of(original)
        parts = [part for layer in layers for part in vars(layer).values() if _can_change(part)]
        return not self._met.isdisjoint(map(id, layers + parts))

    def read(self, layers: list[Env], but: Any = ()) -> Reading:
        """Return the state of ``layers``, without the bare environment's attributes in ``but``."""
        self._obstacles.clear()
        self._met.clear()
        reading = self._read(layers, but)
        if self._obstacles:
            raise Inexact(self._obstacles[0])
        return reading

    def names_in(self, layers: list[Env], more: Any = None) -> set[str]:
        """Return the names in the code of ``layers`` alone."""
        everything, self.names, known = self.names, set(), -1
        while known < len(self.names):  # each name may lead to more code
            known = len(self.names)
            self._read(layers, ())
            self._digest(more)
        own, self.names = self.names, everything
        return own

    def _read(self, layers: list[Env], but: Any) -> Reading:
        return {
            (i, f"{name} of {type(layer).__name__}"): self._digest(value)
            for i, layer in enumerate(layers)
            for name, value in self._variables(layer, but)
        }

    def _variables(self, layer: Env, but: Any) -> Iterator[tuple[str, Any]]:
        cls = type(layer)
        if not is_library(cls.__module__):
            yield "a variable in the code", cls
        if isinstance(stateful := vars(layer).get("shaper"), StatefulShaper):
            self.names.update(vars(layer)["step_shaper"].reader.info_keys)
            yield "a variable in the shaper's functions", stateful.method
            yield "the shaper's state", [np.asarray(x) for x in jax.tree.leaves(stateful.state)]
            return
        only_records = cls.__name__ in _BOOKKEEPERS and is_library(cls.__module__)
        if "episode" in self.names and cls.__name__.startswith(("Record", "Monitor")):
            only_records = False
        # Nor does an attribute matter that a plain wrapper of the user's only writes.
        inherited = {c.__module__ for c in cls.__mro__ if is_library(c.__module__)}
        only_records |= inherited <= _BASES and not self.names & {"vars", "__dict__", "getattr"}
        skipped = _GYMNASIUM_INTERNALS | set(but if layer is self.layers[-1] else ())
        for name, value in _attributes(layer).items():
            if name not in skipped and (name in self.names or not only_records):
                yield repr(name), value

    def _digest(self, value: Any) -> Hashable:
        if isinstance(value, int | float | str | np.number | np.bool_ | None) and value == value:
            return value
        self._met.add(id(value))
        pickler = _Pickler(file := io.BytesIO(), self)
        try:
            pickler.dump(value)
        except Exception as error:  # the user's class decides how it refuses
            self._obstacles.append(f"the audit cannot read what a {pickler.last} holds")
            return type(error).__name__
        return hash(file.getvalue())

    def parts(self, thing: Any) -> Any:
        """Return what ``thing`` holds, or NotImplemented to leave it to pickle."""
        self._met.add(id(thing))
        if id(thing) in self._own or isinstance(thing, _STATELESS):
            return None
        if isinstance(thing, StatefulShaper):
            return thing.method, jax.tree.leaves(thing.state)
        if isinstance(thing, gym.Space):
            return thing._np_random if "sample" in self.names else None
        if isinstance(thing, type):
            return thing.__qualname__, self._noted(self._members_of(thing))
        if isinstance(thing, types.FunctionType):
            return self._of_function(thing)
        if isinstance(thing, types.ModuleType):
            named = () if is_library(thing.__name__) else sorted(self.names & vars(thing).keys())
            return thing.__name__, self._noted([vars(thing)[name] for name in named])
        if isinstance(thing, types.MethodType):
            return thing.__self__, thing.__func__
        if isinstance(thing, staticmethod | classmethod):
            return thing.__func__
        if isinstance(thing, property | functools.cached_property):
            return thing.fget if isinstance(thing, property) else thing.func
        if isinstance(thing, types.MappingProxyType):
            return dict(thing)
        if not is_library(type(thing).__module__) and isinstance(thing, _CONTAINERS):
            return type(thing), _attributes(thing), _contents(thing)
        if isinstance(thing, _CONTAINERS) or hasattr(type(thing), "__array__"):
            return NotImplemented
        if is_library(type(thing).__module__) and callable(thing) and hasattr(thing, "__wrapped__"):
            return thing.__wrapped__  # it is compiled, or cached
        if isinstance(thing, io.IOBase) or not (attributes := _attributes(thing)):
            return NotImplemented
        return type(thing), list(attributes), self._noted(list(attributes.values()))

    def _noted(self, values: list[Any]) -> list[Any]:
        self._met.update(map(id, values))
        return values

    def _members_of(self, cls: type) -> list[Any]:
        """Return the methods and class attributes that users wrote."""
        return [
            member
            for owner in cls.__mro__
            if not is_library(owner.__module__)
            for name, member in vars(owner).items()
            if name not in self._left_out
            and (name in self.names or isinstance(member, types.FunctionType))
        ]

    def _of_function(self, function: types.FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        held = function.__qualname__, self._noted(cells + defaults)
        if is_library(function.__globals__.get("__name__")):
            return held
        if (code := function.__code__) not in self._codes:
            self._codes[code] = sorted(_names(code)), _outside(code, function.__globals__)
        names, outside = self._codes[code]
        self.names.update(names)
        reached = [function.__globals__.get(name, sys.modules.get(name)) for name in names]
        if outside:
            self._obstacles.append(f"{function.__qualname__} uses {outside}, which can vary")
        return held, self._noted(reached), dict(vars(function))


class _Pickler(pickle.Pickler):
    """Writes equal bytes for equal states. They are never loaded."""

    def __init__(self, file: io.BytesIO, state: HiddenState) -> None:
        super().__init__(file, 4)
        self.fast = True  # or else it would matter which equal values are one object
        self.last = "container"
        self._state = state
        self._met: dict[int, tuple[int, Any]] = {}  # keeps each alive, so no id is reused

    def reducer_override(self, thing: Any) -> Any:
        if thing is tuple:
            return NotImplemented
        if id(thing) in self._met:
            return tuple, (self._met[id(thing)][0],)
        if (parts := self._state.parts(thing)) is NotImplemented:
            self.last = type(thing).__name__
            return NotImplemented
        self._met[id(thing)] = len(self._met), thing
        return tuple, (parts,)


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _can_change(part: Any) -> bool:
    if isinstance(part, (gym.Space, *_STATELESS)) or callable(part):
        return False
    return isinstance(part, (np.ndarray, list, dict, set)) or hasattr(part, "__dict__")


def _attributes(thing: Any) -> Mapping[str, Any]:
    """Return what an object holds in its ``__dict__`` and its slots, whatever it tells pickle."""
    state: Any = object.__getstate__(thing)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def _contents(container: Any) -> Any:
    if isinstance(container, random.Random | functools.partial):
        return container.__reduce__()[2]
    return list(container.items() if isinstance(container, dict) else container)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Yield those that name a string or read a variable, in nested functions too."""
    for each in dis.get_instructions(code):
        if isinstance(each.argval, types.CodeType):
            yield from _instructions(each.argval)
        elif each.opcode in (*dis.hasname, *dis.hasconst) and each.opname != "STORE_ATTR":
            yield each


def _names(code: types.CodeType) -> set[str]:
    values = (each.argval for each in _instructions(code))
    texts = (text for value in values for text in (value if type(value) is tuple else [value]))
    return {text for text in texts if isinstance(text, str)}


def _outside(code: types.CodeType, variables: Mapping[str, Any]) -> str | None:
    """Return the first name through which ``code`` reaches state that we cannot read."""
    for each in (each for each in _instructions(code) if each.opcode in dis.hasname):
        name: str = each.argval
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if name in _OUTSIDE - _HARMLESS_AS_ATTRIBUTES:
                return name
            continue
        value = variables.get(name)
        home = getattr(value, "__name__" if type(value) is types.ModuleType else "__module__", "")
        is_outside = name in _OUTSIDE if name not in variables else home in _OUTSIDE
        if is_outside or any(value is maker for maker in _RNG_CONSTRUCTORS):
            return name
    return None
