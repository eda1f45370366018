"""Count the captions that a policy sees. Motif trains on the file, and the judge command scores it.

  python -m experiments.record run=runs/a out=captions.csv
  python -m experiments.record env=NetHack out=captions.csv

run=DIR      The latest policy of this run plays.
env=NAME     This task is played with random actions instead.
steps=N      Play N steps. The default is 100,000.
seed=N       The seed picks the episodes and the actions.
caption=...  Read captions from this info key, or from this module:function of an observation.
             The default is the run's own setting, or else info["caption"].
out=FILE     Write each caption and its count to this CSV file, the most frequent first.
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.record:record", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
