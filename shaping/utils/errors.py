"""Errors that a user can act on. Each message names the cause and the remedy."""

import contextlib
import difflib
import importlib.util
from collections.abc import Iterable, Iterator


class ShapingError(ValueError):
    """Bad input. Commands print these as one short message, without a traceback."""


class NotANumberError(ShapingError):
    """The numeric ``setting`` was given something else."""

    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        self.setting = setting


class GeneratedCodeError(ShapingError):
    """Reward code that a model wrote failed on a state of the task."""


class JudgeError(ShapingError):
    """The judge could not start, or stopped answering."""


class Remedy(str):
    """A note on an error that says how to continue. Commands print it after the message."""


def unknown(what: str, name: str, known: Iterable[str]) -> ShapingError:
    """Return the error for a name that is not among ``known``, with the nearest match."""
    by_lower = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    message = f"Unknown {what} {name!r}."
    if nearest:
        message += f" Did you mean {by_lower[nearest[0]]!r}?"
    if 0 < len(by_lower) <= 24:
        message += f" Choose from: {', '.join(by_lower.values())}."
    return ShapingError(message)


def choose(what: str, name: str, known: Iterable[str]) -> str:
    """Return the member of ``known`` that ``name`` spells, in any letter case."""
    options = list(known)
    for option in options:
        if option.lower() == str(name).lower():
            return option
    raise unknown(what, str(name), options)


def require_extra(extra: str, *modules: str) -> None:
    """Give the install hint for ``extra`` unless all ``modules`` are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ShapingError(
                f"{module} is not installed. In your clone of rl-shaping, "
                f'run: pip install ".[{extra}]"'
            )


@contextlib.contextmanager
def prefixing(where: str) -> Iterator[None]:
    """Add to the message of a ``ShapingError`` where it arose, and keep its class."""
    try:
        yield
    except ShapingError as error:
        error.args = (f"{where}: {error}",)
        raise


def naming_the_step(steps: int) -> contextlib.AbstractContextManager[None]:
    return prefixing(f"After {steps} steps")


def first_line(error: BaseException) -> str:
    """Describe another library's error in one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
