"""What all commands share: ``key=value`` arguments, and short messages for bad input."""

import contextlib
import io
import re
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from shaping.utils.errors import Remedy, ShapingError
from shaping.utils.settings import Text

GROUPS = ("env", "shaping", "agent")  # settings that have a name, and further settings inside


class HydraText(Text):
    """A value in Hydra's grammar. A range, or anything that Hydra cannot parse, stays a string."""

    def parsed(self) -> Any:
        override = hydra_override(text := as_typed(self))
        return override.value() if override and not override.is_sweep_override() else text


def hydra_override(text: str) -> Override | None:
    with contextlib.suppress(HydraException):
        return OverridesParser.create().parse_override(f"key={text}")
    return None


def text_of(typed: str) -> Text:
    """Take off single quotes, which a user of Hydra may put around a value."""
    quoted = len(typed) > 1 and typed[0] == typed[-1] == "'"
    text = HydraText(typed[1:-1] if quoted else typed)
    text.quoted = quoted
    return text


def as_typed(text: Text) -> str:
    return f"'{text}'" if text.quoted else str(text)


def run_command(command: Callable[[dict[str, Any]], int], argv: Sequence[str]) -> int:
    """Call ``command`` with the parsed arguments, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a caption may hold any character
    warn_briefly()
    try:
        return command(parse(argv))
    except ShapingError as error:
        print(f"Error: {error}", *_notes(error), file=sys.stderr)
    except OSError as error:
        of_files = error.errno and not isinstance(error, ConnectionError | TimeoutError)
        advice = ["Check the path, its permissions and the disk."] if of_files else []
        print(f"Error: {str(error).rstrip('.')}.", *advice, *_notes(error), file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 1


def _notes(error: Exception) -> list[str]:
    """Leave out the notes that libraries add."""
    return [note for note in getattr(error, "__notes__", []) if isinstance(note, Remedy)]


def warn_briefly() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """Return each ``key=value`` argument by its dotted key, as ``Text`` for ``build`` to read."""
    settings = {}
    for argument in argv:
        key, equals, text = argument.partition("=")
        if not equals or not re.fullmatch(r"\+*\w+(\.[\w*]+)*", key):
            raise ShapingError(
                f"{argument!r} is not a setting. Write key=value, with quotes around a value that "
                'holds spaces: goal="Eat food."'
            )
        key = spelled(key.lstrip("+"))  # Hydra's mark for a new key
        if key in settings:
            raise ShapingError(f"{key} is set twice. Keep one.")
        settings[key] = text_of(text)
    return settings


def spelled(key: str) -> str:
    """Keys ignore letter case, except for the arguments of an environment."""
    return key if key.lower().startswith("env.") else key.lower()


def split(settings: Mapping[str, Any], names: Collection[str]) -> tuple[dict[str, Any], ...]:
    """Return the settings that are among ``names`` or inside those, and then the others."""
    chosen = {key: value for key, value in settings.items() if key.partition(".")[0] in names}
    return chosen, {key: value for key, value in settings.items() if key not in chosen}


def nest(settings: Mapping[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """Set each dotted key inside ``base``, and return it."""
    for key, value in settings.items():
        *parents, last = key.split(".")
        node = base
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise ShapingError(f"{parent} has no settings inside it. Write {parent}=<value>.")
        node[last] = value
    return base


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return each value and each group of a nested config, by its dotted key."""
    flat = {}
    for name, value in config.items():
        flat[key := f"{prefix}{name}"] = value
        flat |= flatten(value, f"{key}.") if isinstance(value, dict) else {}
    return flat
