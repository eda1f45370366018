"""Tune a method with Optuna, by the return of the unshaped task, and test the winner.

  python -m experiments.sweep env=DoorKey shaping=rnd trials=40 steps=2e5 out=sweeps/a
  python -m experiments.sweep env=DoorKey shaping=rnd,count 'shaping.weight=interval(0,0.1)'
  python -m experiments.run config=sweeps/a/best.yaml

It takes the settings of experiments.run. Those of the method and the agent may be ranges:
interval(0,1), tag(log,interval(1e-4,1)), range(1,9) or choice(a,b). Without any, defaults apply.

trials=32         how many to run; the same command continues a sweep
seeds=2 seed=1000 the seeds of each trial
objective=final   a final evaluation; area, the mean of the training curve; or coverage
prune=true        whether to stop trials that are behind the median
first.KEY=VALUE   a value for the first trial, in the place of the default
confirm=5         on how many fresh seeds the winner is run again
at_once=1         how many trials a worker maps together; raise it on a GPU
storage=URL       a database for the study, in the place of the file study.db
config=FILE       settings in YAML
out=DIR           by default a folder under sweeps/, named after the settings
"""

from experiments import run
from experiments.cli.entry import WORKERS, Command

main = Command("experiments.sweep.command:command", __doc__ + WORKERS, inherits=run.main.usage)
