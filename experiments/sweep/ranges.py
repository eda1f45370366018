"""The values that one setting may take in a sweep, in Hydra's syntax."""

import dataclasses
import json
import math
import re
from typing import Any

import optuna
from hydra.core.override_parser import types
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from experiments.cli.command_line import GROUPS, hydra_override
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.settings import admits_function, is_text

_FUNCTION = re.compile(r"\s*(choice|interval|range|tag|int)\(.*\)\s*", re.DOTALL)
_DECIMAL = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
FORMS = "interval(0,1), tag(log,interval(1e-4,1)), range(1,9) or choice(a,b)"


def is_range(key: str, value: Any, annotation: Any = None) -> bool:
    """A bare comma makes a choice too, except where it may belong to the user's text."""
    if not isinstance(value, str):
        return False
    only_text = is_text(annotation) and not admits_function(annotation) and key not in GROUPS
    override = "," in value and not (only_text or key.startswith("env.")) and hydra_override(value)
    return bool(_FUNCTION.fullmatch(value) or (override and override.is_sweep_override()))


def as_decimal(text: str, typed: bool) -> float | None:
    """Return the number that a bare choice would be, if its comma is a decimal comma.

    On the command line a comma makes a choice, unless the second number has a leading zero.
    """
    doubtful = _DECIMAL.fullmatch(text) and (not typed or re.search(r",0\d", text))
    return float(text.replace(",", ".")) if doubtful else None


@dataclasses.dataclass(frozen=True)
class Choice:
    """Optuna stores only plain values, so the key of a list is its JSON."""

    values: dict[Any, Any]

    def suggest(self, trial: optuna.trial.BaseTrial, name: str) -> Any:
        return self.values[trial.suggest_categorical(name, list(self.values))]

    def nearest(self, value: Any) -> Any:
        return _plain(value) if _plain(value) in self.values else next(iter(self.values))


@dataclasses.dataclass(frozen=True)
class Interval:
    """It includes both ends. Whole numbers have a ``step``."""

    low: Any
    high: Any
    log: bool = False
    step: int | None = None

    def suggest(self, trial: optuna.trial.BaseTrial, name: str) -> Any:
        if self.step:
            return trial.suggest_int(name, self.low, self.high, step=self.step, log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)

    def nearest(self, value: Any) -> Any:
        """None stands for no limit, as in ``half_life``."""
        is_number = isinstance(value, int | float)
        value = min(max(value, self.low), self.high) if is_number else self.high
        return self.low + int((value - self.low) // self.step) * self.step if self.step else value


def read(key: str, text: str) -> Choice | Interval:
    try:
        override = OverridesParser.create().parse_override(f"key={text.strip()}")
        sweep = override.value()
        if isinstance(sweep, types.ChoiceSweep):
            values = [types.Override._convert_value(value) for value in sweep.list]
            return Choice({_plain(value): value for value in values})
        return _interval(sweep)
    except (HydraException, ValueError) as error:
        cause = first_line(error).partition(": ")[2]
        raise ShapingError(f"{key}={text} is not a range: {cause}. Write {FORMS}.") from None


def _interval(sweep: Any) -> Interval:
    if not isinstance(sweep, types.IntervalSweep | types.RangeSweep) or sweep.tags - {"log"}:
        raise ValueError("it is of another kind")
    log = "log" in sweep.tags
    if isinstance(sweep, types.IntervalSweep):
        found = Interval(sweep.start, sweep.end, log, 1 if isinstance(sweep.start, int) else None)
    elif isinstance(whole := sweep.range(), range) and whole and not (log and whole.step != 1):
        found = Interval(whole[0], whole[-1], log, whole.step)
    else:
        raise ValueError("a range counts up in whole numbers")
    if not (-math.inf < found.low <= found.high < math.inf) or (log and found.low <= 0):
        raise ValueError("it needs finite ends, the lower first, and for log above 0")
    return found


def _plain(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value
