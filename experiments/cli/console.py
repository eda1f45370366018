"""usage: rl-shaping COMMAND [key=value ...]

  run          train an agent on a shaped task
  sweep        tune a method's settings
  search       look for a reward by searching over behaviours
  ablate       find the terms of a reward that harm or do nothing
  compare      compare finished runs
  benchmark    compare methods on a suite of tasks
  audit        search for exploits of a shaped reward
  play         save a GIF of a run's policy, with its rewards
  track        send a run to Weights & Biases or MLflow
  visits       map where a run's training went
  judge        score a file of captions against a goal
  record       count the captions that a policy meets
  labels       export a run's labels, to correct them
  design       have a language model write a reward
  serve        serve a chat model with llama.cpp
  demonstrate  record the episodes of an expert or a trained policy
  speed        compare training speeds

Each is also `python -m experiments.COMMAND`, and has a --help.
"""

import importlib
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder

COMMANDS = re.findall(r"^  (\w+)", __doc__, re.MULTILINE)


class WorkingDirectory:
    """Finds the user's modules, but only after ours.

    On ``sys.path``, a package of theirs called ``envs`` would hide our namespace package even in
    the last position. With this finder the two merge.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        if parent not in ("", "envs", "agents", "experiments"):
            return None
        return PathFinder.find_spec(name, [os.path.join(os.getcwd(), parent)])


sys.meta_path.append(WorkingDirectory)  # at import, so that worker processes do it too


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print(__doc__.strip())
        return 0
    if name not in COMMANDS:
        from shaping.utils.errors import unknown

        print(f"Error: {unknown('command', name, COMMANDS)}", file=sys.stderr)
        return 2
    status: int = importlib.import_module(f"experiments.{name}").main(arguments)
    return status
