"""Generated code as a function with checked results, and the script that tries it out.

This file imports nothing of the package, so that the trial starts at once and in little memory.
"""

import __future__

import builtins
import contextlib
import copy
import dataclasses
import functools
import json
import math
import pickle
import sys
import traceback
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

MAX_SUBTASKS = 8
MAX_COMPONENTS = 32
LARGEST = 1e30  # so that sums stay finite in 32 bits
FILE_NAME = "<generated>"
BUILTINS = (
    *("abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter", "float", "int"),
    *("isinstance", "len", "list", "map", "max", "min", "next", "pow", "range", "reversed"),
    *("round", "set", "sorted", "str", "sum", "tuple", "zip"),
)
# NumPy's methods use `__import__`, and `check` limits what the code itself imports.
_BUILTINS = {name: getattr(builtins, name) for name in (*BUILTINS, "__import__")}


class CodeError(ValueError):
    """The code is forbidden, fails, or returns the wrong thing."""


@dataclasses.dataclass(frozen=True)
class Program:
    """The function ``progress`` or ``reward`` of a ``source`` that has passed ``check``.

    Each call runs the source afresh, on copies of the arguments, so nothing outlives it.
    """

    source: str
    function: str

    def __call__(self, *arguments: Any) -> Any:
        return self.call_in({}, arguments)

    def call_in(self, names: dict[str, Any], arguments: Sequence[Any]) -> Any:
        """Call the function in the namespace ``names``. If that is empty, run the source first."""
        try:
            if not names:
                names |= {"__builtins__": _BUILTINS, "math": math, "np": np}
                exec(_compiled(self.source), names)
            result = names[self.function](*copy.deepcopy(arguments))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = [0, *(frame.lineno for frame in frames if frame.filename == FILE_NAME)][-1]
            raise CodeError(f"line {line}: {type(error).__name__}: {str(error)[:200]}") from error
        return _RESULTS[self.function](result)


@functools.lru_cache(maxsize=16)
def _compiled(source: str) -> types.CodeType:
    return compile(source, FILE_NAME, "exec", __future__.annotations.compiler_flag)


def _progress(result: Any) -> tuple[list[float], list[bool]]:
    try:
        values, rising = map(list, result)
    except (TypeError, ValueError):
        values = rising = []
    flags = all(isinstance(flag, bool | np.bool_) for flag in rising)
    if not (flags and 0 < len(values) == len(rising) <= MAX_SUBTASKS):
        raise CodeError(
            f"progress returned {result!r:.100}. It must return a list of 1 to {MAX_SUBTASKS} "
            "numbers, and a list of as many booleans."
        )
    return [*map(_number, values)], [*map(bool, rising)]


def _reward(result: Any) -> tuple[float, dict[str, float]]:
    total, parts = result if isinstance(result, Sequence) and len(result) == 2 else (0, None)
    if not isinstance(parts, Mapping) or len(parts) > MAX_COMPONENTS:
        raise CodeError(
            f"reward returned {result!r:.100}. It must return a number, and a dict of at most "
            f"{MAX_COMPONENTS} named parts."
        )
    return _number(total), {str(name)[:60]: _number(part) for name, part in parts.items()}


def _number(value: Any) -> float:
    array = np.asarray(value) if isinstance(value, int | float | np.generic | np.ndarray) else None
    if array is None or array.size != 1 or array.dtype.kind not in "biuf":
        raise CodeError(f"it returned {value!r:.100} in the place of one number.")
    if not abs(number := float(array.item())) < LARGEST:
        raise CodeError(f"it returned {number}. Numbers must be finite.")
    return number


_RESULTS: dict[str, Callable[[Any], Any]] = {"progress": _progress, "reward": _reward}


def _try_out() -> None:
    """Read a job from ``trial``, and print the results or the error."""
    source, function, calls, memory, seconds = pickle.load(sys.stdin.buffer)
    _limit(RLIMIT_AS=memory, RLIMIT_CPU=seconds, RLIMIT_FSIZE=0)  # the parent may be killed
    program, answer = Program(source, function), dict[str, Any]()
    try:
        answer["results"] = results = [program(*call) for call in calls]
        names: dict[str, Any] = {}  # shared between calls, to expose code that keeps state
        if [program.call_in(names, call) for call in calls * 2] != results * 2:
            raise CodeError("it gave two results for one state. It must remember nothing.")
    except CodeError as error:
        answer["error"] = str(error)
    print(f"\n{json.dumps(answer)}")  # the module of a state's class may have printed too


def _limit(**limits: int) -> None:
    """Set those that the system has: Windows has none, and macOS refuses the one on memory."""
    for name, most in limits.items():
        with contextlib.suppress(ImportError, ValueError, OSError):
            import resource

            resource.setrlimit(getattr(resource, name), (most, most))


if __name__ == "__main__":
    _try_out()
