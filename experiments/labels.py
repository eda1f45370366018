"""Export a run's labels as a sheet. Correct its label column, and train with it.

  python -m experiments.labels run=runs/a out=labels.csv
  python -m experiments.run resume=runs/a shaping.corrections=labels.csv steps=3e6

run=PATH     a run directory, or a file from a wrapped environment's shaper.save
stream=NAME  which method's labels, if the run has several with a judge
out=FILE     a CSV file of captions, the most rewarded first
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.labels:export", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
