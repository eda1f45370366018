"""Features: how users' functions and values from ``info`` reach a shaper as arrays."""

import dataclasses
import functools
import math
import os
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shaping.core.contract import static
from shaping.core.traits import Metric
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import stack

Source: TypeAlias = Callable[[Any], Any] | str  # a function of one observation, or an info key
F = TypeVar("F", bound=Callable[..., Any])

_OURS = f"{Path(__file__).parents[1]}{os.sep}"  # an error names the first line outside this folder
_LARGEST = float(np.finfo(np.float32).max)
NO_OUTCOME = Metric(
    "No episode has said whether it succeeded ({}), so all count as failures. Set "
    "info['is_success'] on the last step, or check the setting success."
)


def traceable(function: F) -> F:
    """Mark a function that JAX can compile, so that a run which uses it stays compiled.

    It still takes one unbatched value, and still works on host environments.
    """

    @functools.wraps(function)
    def marked(*arguments: Any) -> Any:  # a method also receives its object
        return function(*arguments)

    marked.traceable = True  # type: ignore[attr-defined]
    return cast(F, marked)


class Choice(struct.PyTreeNode):
    """Stands for ``options[index]``, so that compiled code can report text, such as a caption."""

    index: Array
    options: tuple[Any, ...] = static()

    def map(self, encode: Callable[[Any], Tree]) -> Tree:
        """Encode every option on the host, once, and pick the one at ``index``."""
        encoded = map(encode, self.options)
        return jax.tree.map(lambda *rows: jnp.asarray(np.array(rows))[self.index], *encoded)


@dataclasses.dataclass(frozen=True)
class Feature:
    """A value read beside one environment, and how it becomes arrays of a fixed shape.

    Attributes:
        source: A function of one observation, or a key of ``info``.
        encode: Converts one value to arrays whose shapes and types never change.
        of_transition: Whether ``source`` takes one unbatched ``Transition``, of raw observations.
            Its value is then among the ``next_features``.
        at_reset: The value at an episode's start, where there is no transition yet and ``info``
            may lack the key. With None, the key is required.
        encode_rows: A faster ``encode`` for a whole array of values, one in each row.
        optional: Whether ``at_reset`` is also used at any step whose ``info`` lacks the key.
    """

    source: Source
    encode: Callable[[Any], Tree]
    of_transition: bool = False
    at_reset: Any = None
    encode_rows: Callable[[np.ndarray], Tree] | None = None
    optional: bool = False

    @property
    def why_on_host(self) -> str:
        """Why it cannot be read in compiled code, or "" if it can."""
        if callable(self.source) and not getattr(self.source, "traceable", False):
            return f"t{self.name[1:]} is not marked with shaping.traceable"
        return ""

    @property
    def name(self) -> str:
        """Name the source, for messages."""
        if isinstance(self.source, str):
            return f"info[{self.source!r}]"
        return f"The function {getattr(self.source, '__qualname__', self.source)}"

    def read(self, subject: Any, info: Mapping[str, Any], starting: bool = False) -> Tree:
        value = self._value(subject, info, starting)
        if isinstance(value, Choice):
            return self._guarded(value.map, self.encode)
        return self._guarded(self.encode, value)

    def read_all(self, readings: Iterable[tuple[Any, Mapping[str, Any]]], starting: bool) -> Tree:
        """On the host, ``read`` each subject and info, and stack the results."""
        if not self.encode_rows:
            return stack([self.read(*reading, starting) for reading in readings])
        values: list[Any] = []
        pending = iter(readings)
        for reading in pending:  # a function may return one object each time, and overwrite it
            value = self._value(*reading, starting)
            if not _stacks_with(value, values[0] if values else value):
                done = [self._guarded(self.encode, each) for each in [*values, value]]
                return stack(done + [self.read(*rest, starting) for rest in pending])
            values.append(value.copy() if isinstance(value, np.ndarray) else value)
        return self._guarded(self.encode_rows, np.array(values))

    def _value(self, subject: Any, info: Mapping[str, Any], starting: bool) -> Any:
        source = self.source
        missing = isinstance(source, str) and source not in info
        if starting and self.at_reset is not None and (missing or self.of_transition):
            return self.at_reset
        if missing and self.optional:
            return self.at_reset
        if missing:
            when = "every step" if self.at_reset is not None else "both reset and step"
            raise ShapingError(
                f"The environment's info has no {source!r}. Supply it from {when}, "
                "or name another source."
            )
        return info[source] if isinstance(source, str) else self._guarded(source, subject)

    def _guarded(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise ShapingError(
                f"{self.name} cannot be compiled ({type(error).__name__}). Write it with "
                "jax.numpy and without `if`, or set compiled=false."
            ) from error
        except ShapingError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = next((f for f in frames if not f.filename.startswith(_OURS)), None)
            where = f", at line {own.lineno} of {Path(own.filename).name}" if own else ""
            raise ShapingError(
                f"{self.name} gave no usable value. {first_line(error).rstrip('.')}{where}."
            ) from error


class Served(Feature):
    """A feature that is only a placeholder until ``Service.annotate`` fills it in."""

    @property
    def why_on_host(self) -> str:
        return "the method waits for its judge"


def _stacks_with(value: Any, first: Any) -> bool:
    """Whether both are numbers of one type and shape, which an array would hold as they are."""
    if type(value) is not type(first):
        return False
    if isinstance(value, np.ndarray | np.number):
        alike = (value.dtype, value.shape) == (first.dtype, first.shape)
        return alike and value.dtype.kind in "biuf"
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def number(value: Any) -> Array:
    """Encode one finite number."""
    if np.size(value) != 1:
        raise ValueError(f"got shape {np.shape(value)}; return a single number.")
    if isinstance(value, jax.core.Tracer):  # not known yet: the reward is checked instead
        return jnp.reshape(value, ()).astype(jnp.float32)
    result = float(np.asarray(value).item())
    if not abs(result) <= _LARGEST:
        raise ValueError(f"got {value}; return a finite number, of size {_LARGEST:.0e} at most.")
    return np.float32(result)


def numbers(rows: np.ndarray) -> np.ndarray:
    """Encode one finite number in each row."""
    result = rows.astype(np.float32).ravel()
    fine = len(result) == len(rows) and all(map(math.isfinite, result.tolist()))
    return result if fine else np.array([*map(number, rows)])
