"""Count the captions that a policy meets: a recording for Motif, or a file to check a goal on.

  python -m experiments.record run=runs/a out=captions.csv
  python -m experiments.record env=NetHack out=captions.csv

run=DIR       a run, whose latest policy plays; or
env=NAME      a task, which is played at random
steps=N       100,000 by default
seed=N
caption=...   an info key, or module:function of an observation; by default info["caption"]
out=FILE      a CSV file of each caption and its count, the most frequent first
"""

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agents.interface import Policy
from envs.task import Task
from experiments.cli import jax_setup
from experiments.cli.command_line import run_command
from experiments.runs import directories
from experiments.trainer import evaluation
from experiments.trainer.players import player_of
from shaping.core.features import Feature, Source
from shaping.judges import caption_files, captions
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Seed, Size, build, import_functions


@dataclasses.dataclass(frozen=True)
class Settings:
    out: Path = dataclasses.field(metadata={"help": "the CSV file to write"})
    steps: Size = 100_000
    seed: Seed = 0
    caption: Source | None = None


def record(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    (config, task, policy), own = player_of(arguments, "random play")
    settings = build(Settings, own, also=["env", "run"])
    out = directories.new_file(settings.out)
    named = next(_captions_in(config.get("shaping")), "caption")
    feature = Feature(
        settings.caption or import_functions("caption", named, Source), captions.clean
    )
    counts = count_captions(task, policy, feature, settings.steps, settings.seed)
    caption_files.write(out, ["caption", "count"], counts.most_common())
    print(f"{settings.steps:,} steps had {len(counts):,} distinct captions. Saved {out}")
    return 0


def _captions_in(settings: Any) -> Iterator[Any]:
    """Yield the ``caption`` setting of a method, or those of a sum's members."""
    if isinstance(settings, dict):
        for key, value in settings.items():
            yield from [value] if key == "caption" else _captions_in(value)


def count_captions(
    task: Task, policy: Policy | None, caption: Feature, steps: int, seed: int
) -> Counter[str]:
    counts: Counter[str] = Counter()
    with task.make() as env:
        env.action_space.seed(seed)
        obs, _ = env.reset(seed=seed)
        if policy:
            policy.reset(seed)
        for _ in progress_bar("record", steps, "step", range(steps)):
            action = evaluation.act(policy, env, obs) if policy else env.action_space.sample()
            obs, _, terminated, truncated, info = env.step(action)
            counts[caption.read(obs, info)] += 1
            if terminated or truncated:
                obs, _ = env.reset()
                if policy:
                    policy.reset()
    return counts


def main(argv: list[str] | None = None) -> int:
    return run_command(record, __doc__, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
