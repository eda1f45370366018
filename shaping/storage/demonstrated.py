"""The base of the methods that learn from the steps of a dataset."""

from pathlib import Path
from typing import Any, Self

from gymnasium import Space
from pydantic import InstanceOf

from shaping.core.contract import Shaper, Spec, static
from shaping.storage.recorded_steps import RecordedSteps
from shaping.utils.spaces import Encoding, default_encoding


class Demonstrated(Shaper):
    """A method whose ``bind`` reads a dataset. A run keeps the steps that it read.

    Attributes:
        demonstrations: The folder of a Minari dataset.
    """

    demonstrations: Path | InstanceOf[RecordedSteps] = static(
        help="the folder of a Minari dataset, such as experiments.demonstrate makes"
    )

    def read(
        self, path: Path, raw: Space[Any], encoding: Encoding, actions: Space[Any]
    ) -> RecordedSteps:
        return RecordedSteps.episodes(path, raw, encoding, actions)

    @property
    def file_name(self) -> str:
        return f"{self.name}.npz"

    @property
    def recorded(self) -> RecordedSteps:
        assert isinstance(self.demonstrations, RecordedSteps), "call bind first"
        return self.demonstrations

    def loaded(self, raw: Space[Any], encoding: Encoding, actions: Space[Any]) -> Self:
        """Return the method with its demonstrations read, for a task with these spaces."""
        if not isinstance(path := self.demonstrations, Path):
            return self
        return self.replace(demonstrations=self.read(path, raw, encoding, actions))

    def bind(self, spec: Spec) -> Self:
        space = spec.observation_space
        return self.loaded(space, default_encoding(space), spec.action_space)
