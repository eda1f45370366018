"""Find the terms of a reward that harm or do nothing, by training without each in turn.

  python -m experiments.ablate env=my_tasks:Maze-v0 shaping=my_rewards:reward steps=2e5

It takes the settings of experiments.run. The reward is a sum: a value from shaping.combine, a name
such as e3b+rnd, or the terms in a config= file.

seeds=5 seed=0    the seeds of each arm: all terms, the task's reward alone, and all terms but one
out=DIR           by default a new folder under runs/; the same command skips what is finished there
"""

from experiments import run
from experiments.cli.entry import WORKERS, Command

main = Command("experiments.commands.ablate:command", __doc__ + WORKERS, inherits=run.main.usage)

if __name__ == "__main__":
    raise SystemExit(main())
