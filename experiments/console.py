"""usage: rl-shaping COMMAND [key=value ...]

  run      train an agent on a shaped task
  judge    score a file of captions against a goal

Each is also `python -m experiments.COMMAND`, and has a --help.
"""

import importlib
import os
import sys

from shaping.errors import unknown

COMMANDS = ("run", "judge")


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print(__doc__.strip())
        return 0
    if name not in COMMANDS:
        print(f"Error: {unknown('command', name, COMMANDS)}", file=sys.stderr)
        return 2
    # Ours first: a user's own `envs` or `agents` package must not hide them.
    command = importlib.import_module(f"experiments.{name}")
    sys.path.append(os.getcwd())
    status: int = command.main(arguments)
    return status
