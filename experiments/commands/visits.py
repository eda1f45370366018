"""What ``experiments.visits`` does."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from experiments.diagnosis.exploration import PLACE
from experiments.plots import visits
from experiments.runs import directories
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build


@dataclasses.dataclass(frozen=True)
class Settings:
    run: Path = dataclasses.field(metadata={"help": "the directory of a run"})
    x: str = dataclasses.field(metadata={"help": "an entry of the observation, such as 0"})
    y: str = dataclasses.field(metadata={"help": "another entry, such as 1"})
    out: Path | None = None


def map_visits(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    directory = directories.RunDirectory(settings.run)
    title = directories.title(directory.read_single_config())
    checkpoint = directory.latest_checkpoint()
    if not (entries := checkpoint.under(f"{PLACE}/entries")):
        raise ShapingError(
            f"{directory.path} holds no entries of its observations. Pixels are not kept. For "
            "other observations, resume the run with more steps."
        )
    names = entries["names"].tolist()
    if missing := [name for name in (settings.x, settings.y) if name not in names]:
        raise ShapingError(f"There is no entry {missing[0]!r}. The run has {_in_short(names)}.")
    default = directory.path / re.sub(r"[^\w.-]", "_", f"visits-{settings.x}-{settings.y}.png")
    out = directories.new_file(settings.out) if settings.out else default
    pair = [names.index(settings.x), names.index(settings.y)]
    visits.draw_entries(out, entries, pair, checkpoint.document["steps"], title)
    print(f"Saved {out}")
    return 0


def _in_short(names: list[str]) -> str:
    arrays: dict[str, list[str]] = {}
    for name in names:
        arrays.setdefault(re.sub(r"(^|\.)[\d.]+$", "", name), []).append(name)
    return ", ".join(" to ".join(dict.fromkeys([own[0], own[-1]])) for own in arrays.values())
