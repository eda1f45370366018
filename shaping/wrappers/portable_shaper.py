"""A wrapper's shaper, which travels with an agent's saved model."""

import os
import tempfile
from pathlib import Path
from typing import TypedDict

import jax

from shaping.runtime.stateful_shaper import StatefulShaper


class Packed(TypedDict):
    """A saved shaper in Python's own types, so that a model opens without this library."""

    kind: str
    steps: int
    file: bytes


class PortableShaper(StatefulShaper):
    """A shaper that can be packed, and whose state an older copy in a model never replaces."""

    _chosen = False  # whether the user loaded a file into it

    @property
    def remembers(self) -> bool:
        """Whether anything of it outlives an episode."""
        return self.method.traits().has_service or bool(jax.tree.leaves(self.state.shared))

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from ``save``, or from a run's checkpoint, with any number of environments."""
        super().load(path)
        self._chosen = True

    def pack(self) -> Packed | None:
        """Return what ``save`` writes, unless a new shaper would be the same."""
        if not (self.remembers and (self.steps or self._chosen)):
            return None
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "shaper.npz"))
            kind = self.method.traits().stored_as
            return {"kind": kind, "steps": self.steps, "file": path.read_bytes()}

    def unpack(self, packed: Packed) -> None:
        """Continue from ``pack``, unless the user loaded a file, or this one has seen more."""
        if self._chosen or (self.steps and self.steps >= packed["steps"]):
            return
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "shaper.npz")).write_bytes(packed["file"])
            super().load(path)
