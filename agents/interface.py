"""What the runner asks of an agent."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import numpy as np
from gymnasium import Space

from shaping.core.contract import Metrics, Transition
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


class Trace(NamedTuple):
    """What a run's diagnosis reads of a rollout, ``[T, B, ...]``.

    Attributes:
        obs: The encoded observations of the first environments, or of all if they are small.
        cells: ``cell_of`` each step.
    """

    obs: Tree
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, steps: Transition, cells: Any) -> Self:
        """The ``steps`` are a rollout, or one step of it. They may be traced."""
        axis = np.ndim(steps.reward) - 1
        size = sum(math.prod(x.shape[axis + 1 :]) for x in jax.tree.leaves(steps.obs))
        first = (slice(None),) * axis + (slice(min(max(1, 1024 // max(size, 1)), 16)),)
        obs = jax.tree.map(lambda x: x[first].copy(), steps.obs)
        return cls(obs, steps.reward, steps.terminated, steps.done, cells)


class Agent(Protocol):
    """Trains one run for each of its seeds, in step. Each list has an entry a run.

    Attributes:
        steps: Environment steps that each run has learned from.
        observation_space: That of the encoded observations.
    """

    steps: int
    observation_space: Space[Any]

    def prepare(self) -> None:
        """After any ``restore``: do the shaper's work that comes before training."""

    def iterate(self, total_steps: int) -> list[Metrics]:
        """Learn from one more rollout. After an error, ``snapshots`` holds the last whole one."""

    def traces(self) -> list[Trace]:
        """Describe the last rollout."""

    def start_from(self, archive: Archive) -> None:
        """Before any training, take the policy of another run's checkpoint."""

    def snapshots(self) -> list[Snapshot]: ...

    def restore(self, archives: Sequence[Archive]) -> None: ...

    def policies(self) -> list[Policy]: ...

    def summaries(self) -> list[dict[str, Any]]:
        """Return the shaper's closing reports."""

    def close(self) -> None: ...
