"""Starting a new run, or resuming one, from the settings of a command."""

import contextlib
import re
from pathlib import Path
from typing import Any

from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import nest
from experiments.runs import directories, run_config
from experiments.trainer import snapshots
from experiments.trainer.session import TrainingSession
from shaping.judges.caption_files import Labelled
from shaping.utils.errors import ShapingError
from shaping.utils.settings import checked

_MAY_CHANGE_ON_RESUME = ("steps", "stop_at_success", "eval_episodes", "checkpoint_seconds")
_LIMIT = "env.max_episode_steps"  # which a task without one may be given
_OF_SERVER = ("url", "key_variable", "concurrency", "timeout", "retries", "outage", "max_requests")
_JUDGING = re.compile(rf"shaping\.(\w+\.)?(corrections|server\.({'|'.join(_OF_SERVER)}))")


def train(arguments: dict[str, Any]) -> int:
    """Do what ``experiments.run`` does with these settings, and return its exit status."""
    jax_setup.configure()
    resuming = "resume" in arguments
    plan, directory = _plan_resumed(arguments) if resuming else _plan_new(arguments)
    with contextlib.closing(TrainingSession(plan, directory)) as launch:
        if resuming:
            accept = checked("accept_edits", arguments.get("accept_edits", False), bool)
            launch.find_checkpoints("steps" in arguments, accept)
        return launch.finish()


def _plan_new(
    arguments: dict[str, Any],
) -> tuple[run_config.ResolvedConfig, directories.RunDirectory]:
    arguments = config_files.included(arguments)
    config = run_config.compose(arguments)
    out = config.pop("out", None)
    if config.get("start"):
        config["start"] = str(snapshots.start_file(Path(config["start"])))
    plan = run_config.resolve(config)
    names = arguments["env"], plan.config["shaping"]["name"]
    directory = directories.RunDirectory(
        Path(out) if out else directories.fresh_path("runs", *names)
    )
    directories.require_unused(directory.path)
    return plan, directory


def _plan_resumed(
    arguments: dict[str, Any],
) -> tuple[run_config.ResolvedConfig, directories.RunDirectory]:
    changes = {key: value for key, value in arguments.items() if key != "accept_edits"}
    directory = directories.RunDirectory(Path(changes.pop("resume")))
    config = directory.read_config()
    free = [*_MAY_CHANGE_ON_RESUME, *[_LIMIT] * (_LIMIT in changes and _lacks_a_limit(config))]
    if fixed := [key for key in changes if key not in free and not _JUDGING.fullmatch(key)]:
        raise ShapingError(
            f"A resumed run keeps its settings, so leave out {', '.join(fixed)}. Only "
            f"{', '.join(_MAY_CHANGE_ON_RESUME)}, a judge's corrections and its server's "
            f"{', '.join(_OF_SERVER)} may change."
        )
    stored = {key: _setting(config, key) for key in changes}
    for key, value in changes.items():
        if key.endswith(".corrections") and value is not None:  # for one caption, the later wins
            changes[key] = dict(stored[key] or ()) | dict(checked(key, value, Labelled))
    changes = dict.fromkeys(config_files.stale_key_variables(stored, changes)) | changes
    return run_config.resolve(nest(changes, config), directory.path), directory


def _setting(config: Any, key: str) -> Any:
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config


def _lacks_a_limit(config: dict[str, Any]) -> bool:
    if config["compiled"] or "max_episode_steps" in config["env"]:
        return False
    with run_config.resolve_task(config["env"])[0].make() as env:
        return not (env.spec and env.spec.max_episode_steps)
