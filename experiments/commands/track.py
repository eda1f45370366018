"""What ``experiments.track`` does."""

import contextlib
import csv
import dataclasses
import json
import select
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from experiments.runs.directories import RunDirectory, write_json
from experiments.trackers.clients import CLIENTS, Client, Row
from shaping.utils.errors import ShapingError, first_line, require_extra
from shaping.utils.files import check_format, reading
from shaping.utils.settings import build

FORMAT = 1
PERIOD = 10  # seconds between uploads


@dataclasses.dataclass(frozen=True)
class Settings:
    run: Path = dataclasses.field(metadata={"help": "the directory of a run"})
    tracker: Literal["wandb", "mlflow"] = dataclasses.field(metadata={"help": "wandb or mlflow"})
    follow: bool = False


class Upload:
    """One seed. ``tracker.json`` holds its id in each tracker, and the last step that was sent."""

    def __init__(self, directory: RunDirectory, name: str, tracker: str) -> None:
        self._directory, self._file = directory, directory.path / "tracker.json"
        self._stored: dict[str, Any] = {"format": FORMAT}
        with reading(self._file, "Delete it to send the run anew."):
            self._stored |= json.loads(self._file.read_bytes()) if self._file.exists() else {}
            check_format(self._file, self._stored["format"], FORMAT)
        sent = self._sent = self._stored.setdefault(tracker, {"id": None, "step": 0})
        config = directory.read_config()
        self._client: Client = CLIENTS[tracker](directory.path, name, config, sent["id"])
        sent["id"] = self._client.id
        write_json(self._file, self._stored)

    def send_rows(self) -> None:
        if rows := list(self._new_rows()):
            self._client.log(rows)
            self._sent["step"] = rows[-1]["step"]
            write_json(self._file, self._stored)

    def close(self) -> None:
        summary, path = self._directory.read_summary() or {}, self._directory.path
        numbers = {k: v for k, v in summary.items() if isinstance(v, int | float) and k != "format"}
        files = [*sorted(path.glob("*.png")), *path.glob("summary.json")]
        self._client.close({f"final/{name}": float(v) for name, v in numbers.items()}, files)

    def _new_rows(self) -> Iterator[Row]:
        text = (self._directory.path / "metrics.csv").read_text("utf-8-sig")
        whole = text[: text.rfind("\n") + 1]  # the run may be writing its last line
        for row in csv.DictReader(whole.splitlines(keepends=True)):
            if float(row["step"]) > self._sent["step"]:
                yield {name: float(value) for name, value in row.items() if value}


def track(arguments: dict[str, Any]) -> int:
    settings = build(Settings, arguments)
    require_extra(settings.tracker, settings.tracker)
    root, uploads = RunDirectory(settings.run), dict[int, Upload]()

    def send() -> None:
        for seed, directory in root.stored_members().items():
            if seed not in uploads and directory.config_file.exists():
                name = directory.path.absolute().relative_to(root.path.absolute().parent)
                uploads[seed] = Upload(directory, name.as_posix(), settings.tracker)
        for upload in uploads.values():
            upload.send_rows()

    if settings.follow:
        while not select.select([sys.stdin], [], [], PERIOD)[0]:
            with contextlib.suppress(Exception):  # a tracker that is down may come back
                send()
        if not root.config_file.exists():  # the run never started
            return 0
    try:
        send()
        for upload in uploads.values():
            upload.close()
    except ShapingError:
        raise
    except Exception as error:  # each client has its own
        raise ShapingError(f"{first_line(error)}. Check its address and login.") from error
    print(f"Sent {root.path} to {settings.tracker}.")
    return 0
