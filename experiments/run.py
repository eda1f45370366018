"""Train an agent on a shaped task, and evaluate it on the unshaped one.

  python -m experiments.run env=NetHack shaping=oni
  python -m experiments.run env=KeyCorridor shaping=first_visit seeds=8 out=runs/a
  python -m experiments.run resume=runs/a

env=NAME          a preset, any Gymnasium id or gymnax/ID; env.KEY=VALUE goes to gymnasium.make
shaping=NAME      none, potential, oni, motif, episode_judge, eager, learn, heuristic, barfi, heron,
                  a bonus such as rnd or first_visit, module:Class, a sum such as oni+count, a
                  product such as e3b*rnd, or run:DIR for the reward that a run has learned
shaping.KEY=...   a setting of the method, such as shaping.weight=0.1 or shaping.goal="Eat."
shaping.server.url=URL shaping.server.model=NAME    judge with an OpenAI-compatible server
agent=NAME        ppo, or sb3_ppo, sb3_a2c, sb3_dqn, sb3_sac, sb3_td3, sb3_recurrent_ppo and
                  sb3_maskable_ppo
agent.KEY=...     a setting of the agent, such as agent.gamma=0.995 or agent.memory=128
steps=N  seed=N  task_weight=X  eval_episodes=N  checkpoint_seconds=X
seeds=N           N runs, from seed on, and a summary with intervals
stop_at_success=X end training once this share of the recent episodes has succeeded
snapshots=N       keep N policies along the way, and report how much each explores
start=PATH        start from a snapshot, or from the one in a run that explores most
compiled=false    keep the environments on the host, even where they can be compiled
config=FILE       settings in YAML, such as a sweep's best.yaml; those typed here win
out=DIR           the run directory, by default a new one under runs/
resume=DIR        continue a run; steps=N may lengthen it
accept_edits=true resume although your environment or reward has been edited
"""

import contextlib
import re
import sys
from pathlib import Path
from typing import Any

from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import nest, run_command
from experiments.runs import directories, run_config
from experiments.trainer import snapshots
from experiments.trainer.session import TrainingSession
from shaping.judges import server
from shaping.judges.caption_files import Labelled
from shaping.utils.errors import ShapingError
from shaping.utils.settings import checked

_MAY_CHANGE_ON_RESUME = ("steps", "stop_at_success", "eval_episodes", "checkpoint_seconds")
_LIMIT = "env.max_episode_steps"  # which a task without one may be given
_JUDGING = re.compile(rf"shaping\.(\w+\.)?(corrections|server\.({'|'.join(server.MAY_CHANGE)}))")


def main(argv: list[str] | None = None) -> int:
    return run_command(run, __doc__, sys.argv[1:] if argv is None else argv)


def run(arguments: dict[str, Any]) -> int:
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
            f"{', '.join(server.MAY_CHANGE)} may change."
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


if __name__ == "__main__":
    sys.exit(main())
