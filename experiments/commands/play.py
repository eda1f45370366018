"""What ``experiments.play`` does."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from experiments.cli import jax_setup
from experiments.plots import animation
from experiments.runs import directories
from experiments.trainer import playback
from shaping.utils.settings import Seed, Size, build


@dataclasses.dataclass(frozen=True)
class Settings:
    run: Path = dataclasses.field(metadata={"help": "the directory of a run"})
    seed: Seed = 0
    steps: Annotated[Size, Field(le=1000)] = playback.STEPS
    out: Path | None = None


def play(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    settings = build(Settings, arguments)
    directory = directories.RunDirectory(settings.run)
    out = directories.new_file(settings.out) if settings.out else None
    out = out or directory.path / f"play-{settings.seed}.gif"
    frames = playback.frames_of(directory, settings.seed, settings.steps)
    if frames[0].picture is None:
        print("This environment cannot draw itself, so the GIF shows only the rewards.")
    animation.save(frames, out)
    for line, _ in animation.checklist(frames):
        print(line)
    task_return = sum(frame.rewards["task"] for frame in frames[1:])
    print(f"Played {len(frames) - 1} steps, for a task return of {task_return:.4g}. Saved {out}")
    return 0
