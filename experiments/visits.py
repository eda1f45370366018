"""Map where a run's training went, along any two entries of the observation.

  python -m experiments.visits run=runs/a x=0 y=1

run=DIR        The latest checkpoint of this run holds a sample of its observations.
x=NAME y=NAME  An entry's index, after its key if there is one: 0, or achieved_goal.0
out=FILE       Write the PNG here. The default is a file in the run directory.
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.visits:map_visits", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
