"""Chooses the task and the policy, for commands that take either ``run=DIR`` or ``env=NAME``."""

from pathlib import Path
from typing import Any

from agents.interface import Policy
from envs.task import Task
from experiments.cli.command_line import split
from experiments.runs import load_policy, run_config
from experiments.runs.directories import RunDirectory
from shaping.utils.errors import ShapingError


def player_of(
    arguments: dict[str, Any], otherwise: str
) -> tuple[dict[str, Any], Task, Policy | None, dict[str, Any]]:
    """Return the config, the task, the run's latest policy if any, and the other arguments."""
    of_task, own = split(arguments, ["env"])
    if bool(run := own.pop("run", None)) == bool(of_task):
        raise ShapingError(f"Set either run=DIR, for its policy, or env=NAME, for {otherwise}.")
    config = RunDirectory(Path(run)).read_single_config() if run else run_config.compose(of_task)
    task, _ = run_config.resolve_task(config["env"])
    return config, task, load_policy(run) if run else None, own
