"""What ``experiments.labels`` does."""

import dataclasses
from pathlib import Path
from typing import Any

from experiments.runs import directories
from shaping.judges import caption_files
from shaping.judges.label_store import Entry, stored_labels
from shaping.storage import archives
from shaping.utils.errors import ShapingError, choose
from shaping.utils.settings import build


@dataclasses.dataclass(frozen=True)
class Settings:
    run: Path = dataclasses.field(metadata={"help": "a run directory, or a saved shaper"})
    out: Path = dataclasses.field(metadata={"help": "the CSV file to write"})
    stream: str | None = None


def export(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    out, path = directories.new_file(settings.out), settings.run.expanduser()
    stores = stored_labels(_saved(path).document.get("shaper", {}).get("service"))
    if not any(stores.values()):
        raise ShapingError(f"{path} holds no labels. Name a run of a method with a judge.")
    if len(stores) > 1 and not settings.stream:
        raise ShapingError(f"{path} has several judges. Set stream to {' or '.join(stores)}.")
    name = choose("stream", settings.stream or "", stores) if len(stores) > 1 else min(stores)
    rows = [
        (*entry[:4], "" if entry.corrected else caption_files.stamp(entry.caption, entry.label))
        for entry in stores[name]
    ]
    caption_files.write(out, [*Entry._fields[:4], caption_files.EXPORTED], rows)
    print(
        f"Saved {len(stores[name]):,} labels in {out}. Change any label to 1, 0 or -1, and pass "
        "the file as shaping.corrections. Only the rows that you change or add count."
    )
    return 0


def _saved(path: Path) -> archives.Archive:
    if path.is_file():
        return archives.load(path, "Name a run directory, or a file from shaper.save.")
    directory = directories.RunDirectory(path)
    directory.read_single_config()
    return directory.latest_checkpoint()
