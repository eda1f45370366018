"""Tables of policies, and what every method of search offers."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from shaping.utils.pytree import Tree


@dataclasses.dataclass(frozen=True)
class Table:
    """Arrays with a row for each item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def __add__(self, other: Self) -> Self:
        both = ((name, [column, vars(other)[name]]) for name, column in vars(self).items())
        return type(self)(**{name: np.concatenate(columns) for name, columns in both})

    def replace(self, **columns: np.ndarray) -> Self:
        return dataclasses.replace(self, **columns)


@dataclasses.dataclass(frozen=True)
class Policies(Table):
    """Policies, and the episode that each has played.

    Attributes:
        ids: How many evaluations came before each.
        places: The descriptors.
        views: What a descriptor is learned from. It has no columns if none is learned.
    """

    genes: np.ndarray
    ids: np.ndarray
    returns: np.ndarray
    places: np.ndarray
    views: np.ndarray


class Method(Protocol):
    """Proposes policies, and learns from their episodes. It starts from a random generation."""

    def ask(self, random: np.random.Generator) -> np.ndarray:
        """Return the genes of the next generation."""

    def tell(self, generation: Policies, random: np.random.Generator) -> None: ...

    def state(self) -> Tree:
        """Return nested dicts of arrays, for a checkpoint."""

    def restore(self, state: Mapping[str, Any]) -> None: ...
