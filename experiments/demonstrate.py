"""Collect successful episodes with their instructions, and save them as a Minari dataset.

  python -m experiments.demonstrate env=BabyAI-PutNextLocal-v0 out=put-next-v0
  python -m experiments.demonstrate run=runs/a out=mine-v0

env=NAME         The task's expert plays. Every BabyAI level has one, and so has Navigation.
run=DIR          The latest policy of this run plays instead.
episodes=N       Keep N episodes that have a positive return. The default is 5,000.
noise=false      Do not mix random actions into the episodes.
seed=N           The seed picks the episodes and the random actions.
instruction=...  Read instructions from this info key, or from this module:function of an
                 observation. The default is obs["mission"].
out=DIR          Create the dataset in this folder.
"""

import dataclasses
import functools
from typing import Any

from experiments.cli import jax_setup
from experiments.cli.command_line import run_command
from experiments.runs import directories
from experiments.trainer import demonstrations
from experiments.trainer.players import player_of
from shaping.utils.settings import build


def demonstrate(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    _, task, policy, own = player_of(arguments, "its expert")
    settings = build(demonstrations.Settings, own, also=["env", "run"])
    settings = dataclasses.replace(settings, out=directories.new_file(settings.out))
    demonstrations.collect(task, policy, settings)
    print(f"Saved {settings.episodes:,} episodes in {settings.out}")
    return 0


main = functools.partial(run_command, demonstrate, __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
