"""Compare methods on a suite of tasks, over several seeds, by the unshaped task's results.

  python -m experiments.benchmark suite=exploration out=benchmarks/a
  python -m experiments.benchmark suite=control shaping=my_module:Mine shaping.weight=0.1
  python -m experiments.benchmark tasks=[my_tasks:Maze-v0] methods=[none,auto,rnd] steps=2e5

suite=NAME        field, exploration, control, misleading, language or nethack
size=small        two or three hours of one core, or full
tasks=[A,B] methods=[none,rnd]    a part of the suite; the first method is the baseline. Without a
                  suite, any values of env= and shaping=
seeds=N seed=N    how many seeds, and the first
shaping=NAME      one more method, with its settings and task_weight=, as for experiments.run
config=FILE       one more method, with its agent: a sweep's best.yaml, or a run's config.yaml
steps=N eval_episodes=N agent=NAME agent.KEY=...    for every method alike
reuse=FILE        the results.csv of another benchmark, whose runs are not repeated
out=DIR           by default benchmarks/NAME; the same command skips what is finished there
"""

from experiments import run
from experiments.cli.entry import WORKERS, Command

main = Command(
    "experiments.benchmark.command:benchmark", __doc__ + WORKERS, inherits=run.main.usage
)
