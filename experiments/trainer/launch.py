"""Starting a new run, or resuming one, from the settings of a command."""

import contextlib
from pathlib import Path
from typing import Any

from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import flatten, nest
from experiments.runs import edits, objects, run_config
from experiments.runs.directories import SEARCH, RunDirectory, fresh_path, require_unused
from experiments.trainer import snapshots
from experiments.trainer.session import TrainingSession
from shaping.judges.caption_files import Labelled
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Mark, annotation_at, checked, convert, marks

_LIMIT = "env.max_episode_steps"  # a resumed run accepts one if its task has none


def train(arguments: dict[str, Any]) -> int:
    """Do what ``experiments.run`` does with these settings, and return its exit status."""
    jax_setup.configure()
    resuming = "resume" in arguments
    config, directory = _resumed_run(arguments) if resuming else _new_run(arguments)
    with contextlib.closing(TrainingSession(config, directory)) as session:
        if resuming:
            accept = checked("accept_edits", arguments.get("accept_edits", False), bool)
            session.find_checkpoints("steps" in arguments, accept)
        return session.finish()


def require_the_same(path: Path, arguments: dict[str, Any]) -> bool:
    """Return whether ``path`` holds this run. Refuse one with other settings or other code."""
    if not (directory := RunDirectory(path)).config_file.exists():
        return False
    stored, asked = flatten(directory.read_config()), _configured(arguments)[0].config
    wanted = flatten(asked)
    # A run that is older than an optional setting lacks it, which is the same as leaving it unset.
    if changed := [
        key
        for key in wanted | stored
        if key != "tracker" and _leaf(stored.get(key)) != _leaf(wanted.get(key))
    ]:
        is_edited = any(str(stored.get(key)).startswith(f"{objects.MODULE}:") for key in changed)
        raise ShapingError(
            f"{path} holds a run with other settings ({', '.join(changed[:5])}). "
            + "An object's name changes with its code and its values. " * is_edited
            + "To lengthen a single run, set resume and steps. " * (changed == ["steps"])
            + "For a new one, choose another folder."
        )
    try:
        edits.Record(asked["env"], asked["shaping"]).require_unedited(path)
    except ShapingError as error:
        edit = str(error).partition(" Undo that edit")[0]
        raise ShapingError(f"{edit} Undo that edit, or choose another folder.") from None
    return True


def _leaf(value: Any) -> Any:
    return {} if isinstance(value, dict) else value


def _new_run(arguments: dict[str, Any]) -> tuple[run_config.ResolvedConfig, RunDirectory]:
    config, path = _configured(arguments)
    require_unused((directory := RunDirectory(path)).path)
    return config, directory


def _configured(arguments: dict[str, Any]) -> tuple[run_config.ResolvedConfig, Path]:
    arguments = config_files.included(arguments)
    composed = run_config.compose(arguments)
    out = composed.pop("out", None)
    if composed.get("start"):
        composed["start"] = str(snapshots.start_file(Path(composed["start"])))
    config = run_config.resolve(composed)
    names = arguments["env"], config.config["shaping"]["name"]
    return config, Path(out) if out else fresh_path("runs", *names)


def _resumed_run(arguments: dict[str, Any]) -> tuple[run_config.ResolvedConfig, RunDirectory]:
    changes = {key: value for key, value in arguments.items() if key != "accept_edits"}
    directory = RunDirectory(Path(changes.pop("resume")))
    if SEARCH in (config := directory.read_config()):
        raise ShapingError(
            f"{directory.path} holds a search. Resume it with experiments.search, or train its "
            f"best policy with start={directory.path}"
        )
    schema, stored = run_config.schema(config["shaping"]), flatten(config)

    def may_change(key: str) -> bool:
        is_marked = Mark.MAY_CHANGE_ON_RESUME in marks(annotation_at(schema, key))
        return is_marked or (key == "agent.workers" and key in stored)  # agents have no schema

    fixed = (key for key in changes if not may_change(key))
    if refused := [key for key in fixed if key != _LIMIT or not _lacks_a_limit(config)]:
        raise ShapingError(
            f"A resumed run keeps its settings, so leave out {', '.join(refused)}. Only "
            f"{', '.join(filter(may_change, stored))} may change."
        )
    for key, value in changes.items():
        changes[key] = value = convert(value, annotation_at(schema, key))
        if key.endswith(".corrections") and value is not None:  # for one caption, the later wins
            changes[key] = dict(stored.get(key) or ()) | dict(checked(key, value, Labelled))
    changes = dict.fromkeys(config_files.stale_key_variables(stored, changes)) | changes
    return run_config.resolve(nest(changes, config), directory.path), directory


def _lacks_a_limit(config: dict[str, Any]) -> bool:
    if config["compiled"] or "max_episode_steps" in config["env"]:
        return False
    with run_config.resolve_task(config["env"])[0].make() as env:
        return not (env.spec and env.spec.max_episode_steps)
