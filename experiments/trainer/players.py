"""Who plays, for the commands that take either ``run=DIR`` or ``env=NAME``."""

from pathlib import Path
from typing import Any, NamedTuple

from agents.interface import Policy
from envs.task import Task
from experiments.runs import directories, load_policy, run_config
from shaping.utils.errors import ShapingError


class Player(NamedTuple):
    """A task with its config, and a run's latest policy if it is a run's."""

    config: dict[str, Any]
    task: Task
    policy: Policy | None


def player_of(arguments: dict[str, Any], otherwise: str) -> tuple[Player, dict[str, Any]]:
    """Return the player and the other arguments. ``otherwise`` says who plays without a run."""
    of_task = {key: value for key, value in arguments.items() if key.partition(".")[0] == "env"}
    own = {key: value for key, value in arguments.items() if key not in of_task}
    if bool(run := own.pop("run", None)) == bool(of_task):
        raise ShapingError(f"Set either run=DIR, for its policy, or env=NAME, for {otherwise}.")
    config = (
        directories.RunDirectory(Path(run)).read_single_config()
        if run
        else run_config.compose(of_task)
    )
    task, _ = run_config.resolve_task(config["env"])
    return Player(config, task, load_policy(run) if run else None), own
