"""What all commands share: ``key=value`` arguments, and short messages for bad input."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from shaping.utils.errors import ShapingError
from shaping.utils.settings import imported

GROUPS = ("env", "shaping", "agent")  # settings that have a name, and further settings inside
# These values are taken as typed, so that a comma, a bracket or "${...}" in one stays text.
_PROSE = ("goal", "notes")
_FILES = ("cache", "captions", "code", "corrections", "demonstrations", "examples")
_TEXT = {
    *_PROSE,
    *_FILES,
    *("env", "shaping", "agent", "judge", "phi", "aux", "model", "url"),
    *("out", "run", "resume", "start", "config", "storage", "address", "ship"),
}
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


class Arguments(dict[str, Any]):
    """Parsed values by their dotted keys.

    Attributes:
        texts: The values as they were typed, which tell 1e3 from 1000.0 where text is wanted.
    """

    def __init__(self, values: Mapping[str, Any], texts: Mapping[str, str]) -> None:
        super().__init__(values)
        self.texts = dict(texts)


def texts_of(arguments: Mapping[str, Any]) -> dict[str, str]:
    return arguments.texts if isinstance(arguments, Arguments) else {}


def run_command(
    command: Callable[[dict[str, Any]], int], usage: str, argv: Sequence[str], bare: bool = False
) -> int:
    """Call ``command`` with the parsed arguments, of which a ``bare`` one needs none."""
    if not (argv or bare) or {"-h", "--help"} & set(argv):
        print(usage.strip())
        return 0 if argv else 2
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
    """Return how to go on after ``error``, without the notes that libraries add."""
    return [note for note in getattr(error, "__notes__", []) if "resume=" in note]


def warn_briefly() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """Return each ``key=value`` argument's value by its dotted key."""
    settings = Arguments({}, {})
    for argument in argv:
        key, equals, text = argument.partition("=")
        if not equals or not re.fullmatch(r"\+*\w+(\.[\w*]+)*", key):
            raise ShapingError(
                f"{argument!r} is no setting. Write key=value, with quotes around a value that "
                'holds spaces: goal="Eat food."'
            )
        key = spelled(key.lstrip("+"))  # Hydra's mark for a new key
        if key in settings:
            raise ShapingError(f"{key} is set twice. Keep one.")
        settings[key], settings.texts[key] = value_of(key, text), text
    return settings


def spelled(key: str) -> str:
    """Keys ignore letter case, but for the arguments of an environment."""
    return key if key.lower().startswith("env.") else key.lower()


def is_text(key: str) -> bool:
    return not key.startswith("env.") and key.rpartition(".")[2] in _TEXT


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


def with_functions(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Import each value that is written ``module:function``."""

    def convert(key: str, value: Any) -> Any:
        if key in (*_PROSE, *_FILES, "server"):
            return value
        if isinstance(value, Mapping):
            return with_functions(value)
        if isinstance(value, list):
            return [convert(key, item) for item in value] if key == "infractions" else value
        is_path = _IMPORT_PATH.fullmatch(str(value))
        return imported(key, value) if is_path else value

    return {key: convert(key, value) for key, value in settings.items()}


def value_of(key: str, text: str) -> Any:
    name = key.rpartition(".")[2]
    if is_text(key) and not (name in _FILES and text == "null"):
        if len(text) > 1 and text[0] == text[-1] == "'":  # quoted again, as Hydra would need
            return text[1:-1]
        return _read_prose(Path(text[5:])) if name in _PROSE and text[:5] == "file:" else text
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return text
    return text if override.is_sweep_override() else override.value()


def _read_prose(path: Path) -> str:
    try:
        return " ".join(path.expanduser().read_text(encoding="utf-8-sig").split())
    except UnicodeDecodeError:
        raise ShapingError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
