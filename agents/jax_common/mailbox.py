"""Handing arrays to another process through shared memory, since a pipe copies them thrice."""

import itertools
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ALIGNMENT = 64


class Letter(NamedTuple):
    """A pickled value, whose arrays lie in a mapped file.

    Unlike ``multiprocessing.shared_memory``, a file does not crash in a container's 64 MB.
    """

    pickled: bytes
    path: Path
    places: list[slice]

    @classmethod
    def write(cls, value: Any, path: Path) -> "Letter":
        """Overwrite the file, and so the arrays that were read from the last letter in it."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        raws = [buffer.raw() for buffer in buffers]
        room = (-(-len(raw) // _ALIGNMENT) * _ALIGNMENT for raw in raws)
        starts = itertools.accumulate(room, initial=_ALIGNMENT)
        places = [slice(start, start + len(raw)) for raw, start in zip(raws, starts, strict=False)]
        path.touch()
        with path.open("r+b") as file:  # not emptied, so that its pages stay in memory
            file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
            for raw, place in zip(raws, places, strict=True):
                file.seek(place.start)
                file.write(raw)
        return cls(pickled, path, places)

    def read(self) -> Any:
        mapped = np.memmap(self.path, mode="r")
        return pickle.loads(self.pickled, buffers=[mapped[place] for place in self.places])
