"""Compiled functions of a shaper, which do not keep the user's objects alive.

JAX keeps the static fields of a jitted function's arguments for as long as that function lives. A
potential that is a method of its environment would so keep the environment for good. Here each
structure of a shaper has jitted functions of its own, which go when their last user does.
"""

import collections
import dataclasses
import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import jax

from shaping.core.contract import Shaper

_in_use: "weakref.WeakSet[_Programs]" = weakref.WeakSet()
_recent: "collections.deque[_Programs]" = collections.deque(maxlen=256)
_lock = threading.Lock()


class Compiled:
    """A shaper whose numbers are on the device. Those that differ only in numbers share code.

    Attributes:
        in_numpy: The shaper with the same numbers on the host, if it can step there. A call of JAX
            takes many times as long as the few operations of a potential.
    """

    def __init__(self, shaper: Shaper) -> None:
        numbers, structure = jax.tree.flatten(shaper)
        self.shaper, self._numbers = shaper, jax.device_put(numbers)
        on_host = shaper._runs_in_numpy
        self.in_numpy = (
            jax.tree.unflatten(structure, jax.device_get(self._numbers)) if on_host else None
        )
        with _lock:
            found = next((each for each in _in_use if each.structure == structure), None)
            self._programs = found or _Programs(structure)
            _in_use.add(self._programs)
            if not found and _is_plain(structure):
                _recent.append(self._programs)

    def function(
        self, function: Callable[..., Any], *fixed: Hashable, donate: bool = False
    ) -> Callable[..., Any]:
        """Compile ``function(*fixed, shaper, ...)``. It may overwrite the next, if ``donate``."""
        known, key = self._programs.functions, (function, fixed, donate)
        if key not in known:
            structure = self._programs.structure

            def run(numbers: Any, *arguments: Any) -> Any:
                return function(*fixed, structure.unflatten(numbers), *arguments)

            run.__name__ = function.__name__
            known[key] = jax.jit(run, donate_argnums=(1,) * donate)
        return functools.partial(known[key], self._numbers)


class _Programs:
    def __init__(self, structure: Any) -> None:
        self.structure = structure
        self.functions: dict[Hashable, Callable[..., Any]] = {}


def _is_plain(value: Any) -> bool:
    """Whether ``value`` is made of numbers, text and code alone, and so is harmless to keep."""
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _is_plain([value.node_data(), *value.children()])
    if isinstance(value, tuple | list | frozenset):
        return all(map(_is_plain, value))
    if isinstance(value, types.FunctionType):
        if wrapped := getattr(value, "traceable", False) and getattr(value, "__wrapped__", None):
            return _is_plain(wrapped)
        held = [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
        return not value.__closure__ and _is_plain(held)
    if value is None or isinstance(value, int | float | str | bytes | type):
        return True
    settings = dataclasses.is_dataclass(value) and type(value).__module__.startswith("shaping.")
    return settings and _is_plain([*vars(value).values()])
