r"""Recognising a potential in what a reward adds: fitting :math:`F = g \Phi(s') - \Phi(s)`."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from shaping.auditing.audited_env import AuditedEpisode
from shaping.auditing.model import TabularModel

MAX_STEPS, MAX_DIMENSIONS, KNOTS = 3000, 8, 12
DISCOUNTS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999, 1.0)
CLOSE, SHARP, ASIDE = 1e-2, 8, 0.03  # a fit's error, and how it must grow at a discount so far off

Move = tuple[Hashable, Hashable, float]  # from, to (None if it terminates), and what was added


class Recognised(NamedTuple):
    """A potential, with the discount that it was written for.

    Attributes:
        standing: The most that a termination pays beyond taking it back, if that is of note.
    """

    gamma: float
    mismatched: bool
    standing: float


@dataclasses.dataclass(frozen=True)
class Fit:
    """Steps, with the basis of ``Φ`` before and after each."""

    here: Any
    there: Any
    added: np.ndarray
    ends: np.ndarray

    @classmethod
    def of_model(cls, model: TabularModel) -> Self | None:
        moves = {(s, edge.target, edge.rewards[1] - edge.rewards[0]) for s, _, edge in model.each()}
        return cls._of_moves(list(moves))

    @classmethod
    def of_episodes(cls, episodes: Sequence[AuditedEpisode]) -> Self | None:
        """Give each observation its own value if they recur, and otherwise fit a smooth ``Φ``."""
        steps = [(e, t) for e in episodes for t in range(len(e) - (e.limit is not None))]
        ends = np.array([e.terminated and t + 1 == len(e) for e, t in steps], bool)
        keys = [(e.keys[t], e.keys[t + 1], e.added[t]) for e, t in steps]
        if 3 * len({key[0] for key in keys}) < len(keys):
            moves = zip(keys, ends, strict=True)
            return cls._of_moves(list({(s, None if end else to, f) for (s, to, f), end in moves}))
        points = episodes[0].points
        if points is None or points.shape[1] > MAX_DIMENSIONS or len(steps) < MAX_STEPS / 3:
            return None
        rows = np.linspace(0, len(steps) - 1, min(len(steps), MAX_STEPS)).astype(int)
        pairs = np.array([e.points[t : t + 2] for e, t in steps if e.points is not None])[rows]
        basis = _smooth_basis(pairs.reshape(-1, pairs.shape[2]))
        return cls(basis[0::2], basis[1::2], np.array([keys[i][2] for i in rows]), ends[rows])

    @classmethod
    def _of_moves(cls, moves: list[Move]) -> Self | None:
        from scipy import sparse

        onward = [move for move in moves if move[1] is not None]
        index = {s: i for i, s in enumerate({s for move in onward for s in move[:2]})}
        if len({move[:2] for move in onward}) < len(index) + 2:  # some g would fit by chance
            return None
        moves = [move for move in moves if move[0] in index]
        basis = sparse.eye_array(len(index)).tocsr()
        here, there = (basis[[index.get(move[i], 0) for move in moves]] for i in (0, 1))
        added, ends = np.array([(move[2], move[1] is None) for move in moves]).T
        return cls(here, there, added, ends > 0)

    def recognise(self, gamma: float) -> Recognised | None:
        """Return the potential, if one discount fits closely and those beside it do not."""
        from scipy.optimize import minimize_scalar

        if not self.added[~self.ends].std() > 1e-6 * abs(self.added).max():
            return None
        error = functools.cache(lambda g: self._solve(g)[1])
        near = min((*DISCOUNTS, gamma), key=error)
        bounds = near - 0.1 * (1.05 - near), min(near + 0.2 * (1.05 - near), 1)
        found = minimize_scalar(error, bounds=bounds, method="bounded", options={"xatol": 1e-6}).x
        g = min(near, round(float(found), 5), key=error)
        least = max(error(g), 1e-5)
        if error(g) > CLOSE or min(error(g - ASIDE), error(g + ASIDE)) < SHARP * least:
            return None
        mismatched = error(gamma) > SHARP * least
        g = g if mismatched else gamma
        phi = self.here @ self._solve(g)[0]
        left = abs((self.added + phi)[self.ends]).max(initial=0) if g < 1 else 0.0
        # A small error in each step is a large one in the potential's offset.
        doubt = 0.02 * np.ptp(phi) + 3 * least * self.added[~self.ends].std() / max(1 - g, 1e-6)
        return Recognised(g, mismatched, float(left * (left > doubt)))

    def _solve(self, g: float) -> tuple[np.ndarray, float]:
        """Return the weights, and their error as a share of the rewards' spread."""
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        rows, added = (g * self.there - self.here)[~self.ends], self.added[~self.ends]
        normal = sparse.csc_array(rows.T @ rows) + 1e-13 * sparse.eye_array(rows.shape[1])
        weights = spsolve(normal.tocsc(), rows.T @ added)
        return weights, float(np.sqrt(np.mean((rows @ weights - added) ** 2)) / added.std())


def _smooth_basis(points: np.ndarray) -> np.ndarray:
    """Orthonormal, from products of coordinates, each one's size, and a cubic spline in each."""
    z = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    columns = [np.ones(len(z)), *z.T, *abs(points.T) / (points.std(axis=0)[:, None] + 1e-12)]
    columns += [a * b for a, b in itertools.combinations_with_replacement(z.T, 2)]
    for knots in np.quantile(z, np.linspace(0, 1, KNOTS, endpoint=False), axis=0):
        columns += list(np.maximum(z - knots, 0).T ** 3)
    vectors, sizes, _ = np.linalg.svd(np.array(columns).T, full_matrices=False)
    return vectors[:, sizes > 1e-9 * sizes[0]]
