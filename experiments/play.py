"""Save a GIF of a run's policy in the real environment, with each reward stream beside it.

  python -m experiments.play run=runs/a

run=DIR   The latest checkpoint of this run plays.
seed=N    The seed picks the episode, among those that training never saw.
steps=N   Stop a longer episode after N steps. The default is 300.
out=FILE  Write the GIF here. The default is play-<seed>.gif in the run directory.
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.play:play", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
