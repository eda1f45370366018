"""What the runner asks of an agent."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from shaping.core.contract import Metrics
from shaping.storage.archives import Archive
from shaping.utils.pytree import Tree

TRAINING_SEEDS = 2**31  # environments are seeded below this; evaluation uses the seeds above


class Policy(Protocol):
    """A trained policy for one environment, on its raw observations.

    Attributes:
        takes_masks: Whether ``act`` wants the environment's ``action_masks()``.
    """

    takes_masks: bool
    has_memory: bool

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. A ``seed`` also restarts the sampling of actions."""

    def act(self, observation: Any, action_masks: Any = None) -> Any: ...

    def value(self, observation: Any) -> Any:
        """Return the critic's value, for a policy without memory."""


class Snapshot(NamedTuple):
    """What a checkpoint holds."""

    arrays: dict[str, Tree]
    document: dict[str, Any]


class Agent(Protocol):
    """Trains one run for each of its seeds, in step. Each list has an entry a run.

    Attributes:
        steps: Environment steps that each run has learned from.
    """

    steps: int

    def prepare(self) -> None:
        """After any ``restore``: do the shaper's work that comes before training."""

    def iterate(self, total_steps: int) -> list[Metrics]:
        """Learn from one more rollout. After an error, ``snapshots`` holds the last whole one."""

    def cells(self) -> list[np.ndarray]:
        """Return ``cell_of`` each step of the last rollout, ``[..., 2]``."""

    def start_from(self, archive: Archive) -> None:
        """Before any training, take the policy of another run's checkpoint."""

    def snapshots(self) -> list[Snapshot]: ...

    def restore(self, archives: Sequence[Archive]) -> None: ...

    def policies(self) -> list[Policy]: ...

    def summaries(self) -> list[dict[str, Any]]:
        """Return the shaper's closing reports."""

    def close(self) -> None: ...
