"""Send a run's settings, metrics and plots to a tracker, as tracker= does during the run.

  python -m experiments.track run=runs/a tracker=mlflow

run=DIR        What the tracker has received of this run before is not sent again.
tracker=NAME   Choose wandb or mlflow. Their own environment variables say where they store.
follow=true    Keep sending what the run adds, until the standard input is closed.
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.track:track", __doc__)

if __name__ == "__main__":
    raise SystemExit(main())
