"""Names for the Python objects that a notebook or a script passes in place of ``module:name``.

Each becomes an attribute of the module ``python``, which exists only in memory. Its name ends in a
digest of its code and data, so a run's config tells two objects apart, and knows the same one when
it is defined again. No object is ever stored in a run.
"""

import dataclasses
import functools
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from experiments.runs.reached_code import digest, module_file
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.settings import imported

MODULE = "python"
_held: dict[str, Any] = {}


class _Module(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in _held or not re.search(r"_[0-9a-f]{8}$", name):
            return _held[name] if name in _held else super().__getattribute__(name)
        raise ShapingError(
            f"{MODULE}:{name} was passed to experiments.api as an object, which a run does not "
            "store. Pass it again: to experiments.api.train, or as env= to load_policy. The "
            "commands need it in a module."
        )


sys.modules.setdefault(MODULE, _Module(MODULE))


def name_of(thing: Any, label: str) -> str:
    """Return the ``module:name`` by which ``thing`` can be imported, from now on."""
    module, name = getattr(thing, "__module__", None) or "", getattr(thing, "__qualname__", "")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is thing:
        return f"{module}:{name}"
    label = re.sub(r"\W|^(?=\d)", "_", label, flags=re.ASCII)[:40]
    _held[name := f"{label}_{_digest(thing, {})[:8]}"] = thing
    return f"{MODULE}:{name}"


def name_of_env(env: Any) -> str:
    """Do ``name_of`` for an environment. An id that a notebook registered is unknown elsewhere."""
    if isinstance(env, gym.Env):
        raise ShapingError("A run steps several environments. Pass env=lambda: YourEnv().")
    if isinstance(env, str):
        point = getattr(spec := gym.registry.get(env), "entry_point", "")
        if not str(getattr(point, "__module__", point)).startswith("__main__"):
            return env
        assert spec
        point = imported("env", point) if isinstance(point, str) else point
        made = functools.partial(gym.make, dataclasses.replace(spec, entry_point=point))
        return name_of(made, spec.name)
    if getattr(env, "__name__", "<lambda>") != "<lambda>" or not callable(env):
        label = getattr(env, "__name__", type(env).__name__)
        is_like_an_id = any(spec.name == label for spec in gym.registry.values())
        return name_of(functools.partial(env) if is_like_an_id and callable(env) else env, label)
    names = reversed(env.__code__.co_names) if hasattr(env, "__code__") else []
    return name_of(env, next((name for name in names if name[0].isupper()), "env"))


def packed(settings: Any) -> bytes:
    """Return the objects that ``settings`` name, for ``unpack`` in a worker of this process."""
    names = _held.keys() & re.findall(rf"{MODULE}:(\w+)", str(settings))
    try:
        return cloudpickle.dumps({name: _held[name] for name in names}) if names else b""
    except Exception as error:  # each object pickles in its own way
        raise ShapingError(
            f"{', '.join(sorted(names))} cannot be sent to a worker. {first_line(error)}. Create "
            "what it refers to inside the function, or define it in a module."
        ) from error


def unpack(objects: bytes) -> None:
    """An object that is here already stays, or else its programs would be compiled again."""
    _held.update(cloudpickle.loads(objects) | _held)


def _digest(thing: Any, seen: dict[int, tuple[Any, str]]) -> str:
    """``seen`` keeps each object alive, so that no other takes its id."""
    if id(thing) not in seen:
        seen[id(thing)] = thing, "a cycle"
        parts = _parts(thing)
        text = parts if isinstance(parts, str) else " ".join(_digest(p, seen) for p in parts)
        seen[id(thing)] = thing, digest(f"{type(thing).__name__} {text}".encode(errors="replace"))
    return seen[id(thing)][1]


def _parts(thing: Any) -> str | list[Any]:
    """Return what defines ``thing``, without line numbers or addresses."""
    match thing:
        case types.ModuleType():
            file = module_file(thing.__name__) if thing.__name__ != "__main__" else None
            return [thing.__name__, file and file.read_bytes()]
        case types.FunctionType() | type() if _is_from_a_library(thing):
            inside = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
            return [thing.__module__, thing.__qualname__, *filter(callable, inside)]
        case types.FunctionType():
            scope, cells = thing.__globals__, thing.__closure__ or ()
            used = {name: scope[name] for name in _names(thing.__code__) if name in scope}
            defaults = thing.__defaults__, thing.__kwdefaults__
            return [thing.__code__, defaults, used, *(cell.cell_contents for cell in cells)]
        case type():
            own = {name: part for name, part in vars(thing).items() if _defines(name, part)}
            return [thing.__name__, thing.__bases__, own]
        case types.CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names]
        case types.MethodType():
            return [thing.__func__, thing.__self__]
        case functools.partial():
            return [thing.func, thing.args, thing.keywords]
        case staticmethod() | classmethod() | property():
            return [thing.fget if isinstance(thing, property) else thing.__func__]
        case Mapping():
            return [*thing.items()]
        case list() | tuple() | set() | frozenset():
            return [*thing] if isinstance(thing, list | tuple) else sorted(thing, key=repr)
    if hasattr(thing, "__array__") and (array := np.asarray(thing)).dtype != object:
        return f"{array.shape} {array.dtype} {digest(array.tobytes())}"
    if hasattr(thing, "__dict__"):
        return [type(thing), {k: v for k, v in vars(thing).items() if k != "_np_random"}]
    return repr(thing) if isinstance(thing, str | bytes) else re.sub(r"0x\w+", "", repr(thing))


def _is_from_a_library(thing: Any) -> bool:
    """A function is judged by its code, since a decorator may have given it another's name."""
    module = getattr(thing, "__globals__", {}).get("__name__", thing.__module__)
    return module != "__main__" and module in sys.modules and not module_file(module)


def _defines(name: str, part: Any) -> bool:
    return isinstance(part, types.FunctionType) or not name.startswith(("__", "_abc"))


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
