import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter


class TensorBoardWriter:
    """Replaces ``folder`` with events that start from ``history``, so that no step is repeated."""

    def __init__(self, folder: Path, history: Iterable[Mapping[str, float]]) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        self._events = EventFileWriter(str(folder), max_queue_size=1000, flush_secs=10)
        for row in history:
            self.write(row)

    def write(self, row: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "step"]
        event = Event(wall_time=time.time(), step=int(row["step"]), summary={"value": values})
        self._events.add_event(event)

    def close(self) -> None:
        self._events.close()
