"""A command's entry point, which answers ``--help`` and typos before anything heavy is imported."""

import contextlib
import dataclasses
import difflib
import gc
import pkgutil
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

WORKERS = """\
workers=N         how many runs go at once: 1, or on a cluster as many as fit
launcher=ray      use a running Ray cluster, at address=HOST:PORT, with cpus=N and gpus=X for
                  each worker; ship=DIR sends a folder, in which the workers then run
"""


@dataclasses.dataclass(frozen=True)
class Command:
    """Calling it runs the command, and returns the exit status.

    Attributes:
        function: The ``module:name`` of a function from the settings to that status.
        bare: Whether it runs without any arguments.
        inherits: The usage of a command whose settings this one takes too.
        paths: The setting that receives the arguments which are paths and not ``key=value``.
    """

    function: str
    usage: str
    bare: bool = False
    inherits: str = ""
    paths: str | None = None

    def __call__(self, argv: Sequence[str] | None = None) -> int:
        argv = sys.argv[1:] if argv is None else argv
        if not (argv or self.bare) or {"-h", "--help"} & set(argv):
            print(self.usage.strip())
            return 0 if argv else 2
        paths = [a for a in argv if self.paths and _is_path(a)]
        settings = [a for a in argv if a not in paths]
        if typo := self._typo(settings):
            print(f"Error: {typo} --help lists the settings.", file=sys.stderr)
            return 1
        with importing():
            from experiments.cli.command_line import run_command

            function = pkgutil.resolve_name(self.function)
        given = {self.paths: paths} if self.paths else {}
        return run_command(lambda rest: function(rest | given), settings)

    @property
    def names(self) -> set[str]:
        """The settings and the groups of settings that it may take."""
        return {*re.findall(r"\b(\w+)(?:=|\.\w)", self.usage + self.inherits)}

    def _typo(self, settings: Sequence[str]) -> str:
        keys = (re.match(r"\+*(\w+)[.=]", setting) for setting in settings)
        for name in (key[1] for key in keys if key):
            nearest = difflib.get_close_matches(name.lower(), self.names, n=1, cutoff=0.8)
            if nearest and nearest[0] != name.lower():
                return f"Unknown setting {name!r}. Did you mean {nearest[0]!r}?"
        return ""


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from searching, again and again, what the first imports make."""
    with contextlib.ExitStack() as afterwards:
        if "jax" not in sys.modules:
            gc.disable()
            afterwards.callback(gc.enable)
            afterwards.callback(gc.freeze)
        yield


def _is_path(argument: str) -> bool:
    return not argument.startswith("-") and ("=" not in argument or Path(argument).is_dir())
