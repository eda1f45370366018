"""The archive that a search leaves: the best policy in each cell of a grid of descriptors."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from ribs.archives import GridArchive

from agents.search.records import Policies
from shaping.utils.errors import ShapingError

GRIDDED = 4  # the most entries of a descriptor that the grid divides
MOST_GENES = 2**28  # in a full archive


class Elites:
    """Unless the user has stated the bounds, they double whenever a descriptor falls outside.

    Attributes:
        bounds: The lowest and the highest value of each entry, ``[D, 2]``.
    """

    def __init__(self, genes: int, cells: int, bounds: np.ndarray, stated: bool) -> None:
        if genes * cells > MOST_GENES:
            raise ShapingError(
                f"{cells:,} policies of {genes:,} weights would take over a gigabyte. "
                f"Set cells={MOST_GENES // genes} or less, or make hidden smaller."
            )
        axes = min(len(bounds), GRIDDED)
        self.shape = (max(2, int(cells ** (1 / axes) + 1e-6)),) * axes
        self.bounds, self._stated, self._genes = bounds, stated, genes
        self.grid = self.new_grid()

    @classmethod
    def around(cls, first: Policies, cells: int, stated: Any, possible: np.ndarray | None) -> Self:
        """``possible`` holds the descriptors of observations from all over their space."""
        if stated is not None and len(stated) != first.places.shape[1]:
            raise ShapingError(
                f"The descriptor has {first.places.shape[1]} entries. Give bounds a pair for each."
            )
        bounds = _likely_bounds(first.places, possible) if stated is None else np.array(stated)
        is_near = abs(first.places - bounds.mean(axis=1)) <= 2 * np.ptp(bounds, axis=1)
        for entry in np.flatnonzero(~is_near.any(axis=0)):
            seen = first.places[:, entry]
            raise ShapingError(
                f"Entry {entry} of the descriptor went from {seen.min():.4g} to {seen.max():.4g}, "
                f"outside its bounds {bounds[entry].tolist()}. Give them in the descriptor's units."
            )
        return cls(first.genes.shape[1], cells, bounds, stated is not None)

    @property
    def widths(self) -> np.ndarray:
        return self.bounds[:, 1] - self.bounds[:, 0]

    @property
    def coverage(self) -> float:
        return float(self.grid.stats.coverage)

    @property
    def policies(self) -> Policies:
        data = self.grid.data()
        no_views = np.zeros((len(self.grid), 0))
        return Policies(data["solution"], data["ids"], data["objective"], data["places"], no_views)

    def new_grid(self, genes: int | None = None, **annealing: float) -> GridArchive:
        """Return an empty grid with these cells. It spans the unit cube, as ``measures`` do."""
        fields = {"ids": ((), np.int64), "places": ((len(self.bounds),), np.float64)}
        return GridArchive(
            solution_dim=genes or self._genes,
            dims=self.shape,
            ranges=[(0, 1)] * len(self.shape),
            solution_dtype=np.float32,
            extra_fields=None if genes else fields,
            **annealing,
        )

    def measures(self, places: np.ndarray) -> np.ndarray:
        return ((places - self.bounds[:, 0]) / self.widths)[:, : len(self.shape)].clip(0, 1)

    def drawn(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return the genes of random elites."""
        measures = self.grid.data("measures")[self.grid.data("index").argsort()]
        return np.asarray(self.grid.retrieve(random.choice(measures, count))[1]["solution"])

    def add(self, new: Policies) -> None:
        while not self._stated and (outside := self._outside(new.places)).any():
            new = self.policies + new.replace(views=new.views[:, :0])
            self.bounds = self.bounds + outside * self.widths[:, None]
            self.grid.clear()
        measures = self.measures(new.places)
        self.grid.add(new.genes, new.returns, measures, ids=new.ids, places=new.places)

    def state(self) -> dict[str, Any]:
        return {"bounds": self.bounds, "policies": vars(self.policies)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.bounds = state["bounds"]
        self.grid.clear()
        self.add(Policies(**state["policies"]))

    def _outside(self, places: np.ndarray) -> np.ndarray:
        """Return -1 for each lower bound that is passed, and 1 for each upper one."""
        slack = 1e-3 * self.widths
        below = places.min(axis=0) < self.bounds[:, 0] - slack
        return np.stack([-1 * below, places.max(axis=0) > self.bounds[:, 1] + slack], axis=1)


def _likely_bounds(seen: np.ndarray, possible: np.ndarray | None) -> np.ndarray:
    """Those of the observation space hold, unless they are far wider than what was ``seen``."""
    span = np.ptp(seen, axis=0)
    margin = np.where(span > 0, span / 2, 1e-6 * (1 + abs(seen[0])))
    bounds = np.stack([seen.min(axis=0) - margin, seen.max(axis=0) + margin], axis=1)
    if possible is None or possible.shape[1:] != span.shape:
        return bounds
    stated = np.stack([possible.min(axis=0), possible.max(axis=0)], axis=1)
    with np.errstate(invalid="ignore"):
        width = stated[:, 1] - stated[:, 0]
    fits = (width > 0) & ((width < 50 * span) | ((span == 0) & (width < 1e9)))
    return np.where(fits[:, None], stated, bounds)
