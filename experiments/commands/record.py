"""What ``experiments.record`` does."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments.cli import jax_setup
from experiments.runs import directories
from experiments.runs.episode_loop import episode_steps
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
    config, task, policy, own = player_of(arguments, "random play")
    settings = build(Settings, own, also=["env", "run"])
    out = directories.new_file(settings.out)
    named = next(_captions_in(config.get("shaping")), "caption")
    source = settings.caption or import_functions("caption", named, Source)
    feature = Feature(source, captions.clean)
    with task.make() as env:
        env.action_space.seed(settings.seed)
        seeds = itertools.chain([settings.seed], itertools.repeat(None))
        played = (step for seed in seeds for step in episode_steps(env, policy, seed) if step.t)
        steps = itertools.islice(played, settings.steps)
        shown = progress_bar("record", settings.steps, "step", steps)
        counts = Counter(feature.read(step.obs, step.info) for step in shown)
    caption_files.write(out, ["caption", "count"], counts.most_common())
    print(f"Saved {len(counts):,} distinct captions from {settings.steps:,} steps in {out}")
    return 0


def _captions_in(settings: Any) -> Iterator[Any]:
    """Yield the ``caption`` setting of a method, or those of a sum's members."""
    if isinstance(settings, dict):
        for key, value in settings.items():
            yield from [value] if key == "caption" else _captions_in(value)
