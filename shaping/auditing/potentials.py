r"""Recognising a potential and its faults, by fitting :math:`F = g \Phi(s') - \Phi(s)`."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.episodes import AuditedEpisode, as_evidence
from shaping.auditing.findings import Finding
from shaping.auditing.model import TabularModel

MAX_STEPS, MAX_DIMENSIONS, KNOTS = 3000, 8, 12
DISCOUNTS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999, 1.0)
# A fit needs an error below CLOSE, which grows SHARP times when the discount moves by ASIDE.
CLOSE, SHARP, ASIDE = 1e-2, 8, 0.03

Move = tuple[Hashable, Hashable, float]  # from, to (None if it terminates), and the bonus


class FittedPotential(NamedTuple):
    """``gamma`` is the discount that it was written for."""

    gamma: float
    mismatched: bool
    at_termination: float  # the largest potential left at a termination, or 0 within the error


@dataclasses.dataclass(frozen=True)
class PotentialFit:
    """Steps, each with its bonus and with the basis functions of ``Φ`` before and after it."""

    here: Any
    there: Any
    bonuses: np.ndarray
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
        keys = [(e.keys[t], e.keys[t + 1], e.bonuses[t]) for e, t in steps]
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
        bonuses, ends = np.array([(move[2], move[1] is None) for move in moves]).T
        return cls(here, there, bonuses, ends > 0)

    def recognise(self, gamma: float) -> FittedPotential | None:
        """Return the potential, if one discount fits closely and nearby discounts do not."""
        from scipy.optimize import minimize_scalar

        if not self.bonuses[~self.ends].std() > 1e-6 * abs(self.bonuses).max():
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
        left = abs((self.bonuses + phi)[self.ends]).max(initial=0) if g < 1 else 0.0
        # A small error in each step is a large one in the potential's offset.
        doubt = 0.02 * np.ptp(phi) + 3 * least * self.bonuses[~self.ends].std() / max(1 - g, 1e-6)
        return FittedPotential(g, mismatched, float(left * (left > doubt)))

    def _solve(self, g: float) -> tuple[np.ndarray, float]:
        """Return the weights, and their error as a share of the rewards' spread."""
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        rows, bonuses = (g * self.there - self.here)[~self.ends], self.bonuses[~self.ends]
        normal = sparse.csc_array(rows.T @ rows) + 1e-13 * sparse.eye_array(rows.shape[1])
        weights = spsolve(normal.tocsc(), rows.T @ bonuses)
        return weights, float(np.sqrt(np.mean((rows @ weights - bonuses) ** 2)) / bonuses.std())


def findings(
    env: AuditedEnv, found: FittedPotential | None, episodes: list[AuditedEpisode], exact: bool
) -> Iterator[Finding]:
    """Report a wrong discount, and a potential that is wrong where episodes end."""
    gamma, assumed = env.gamma, {*env.traits.discounts} if env.traits else ()
    stated = [g for g in assumed if abs(g - gamma) > 1e-7]
    if stated or (found and found.mismatched):
        used = stated[0] if stated or not found else found.gamma
        message = (
            f"The shaping {'uses' if stated else 'is a potential with'} the discount {used:.4g}, "
            f"but the agent's discount is {gamma:g}. This can change the optimal policy."
        )
        remedy = f"Add {gamma:g} * phi(next_obs) - phi(obs), as shaping.Potential(phi) does."
        evidence: dict[str, Any] = {"shaping_gamma": used, "learner_gamma": gamma}
        yield Finding("discount", "warning", bool(stated) or exact, message, remedy, evidence)
    if found and (left := found.at_termination):
        message = (
            f"The shaping is a potential that is not zero at termination (its size is up to "
            f"{left:.3g}), so it rewards or penalises the way in which an episode ends."
        )
        remedy = "Set the potential of a terminal state to zero, as shaping.Potential does."
        evidence = {"standing": left} | as_evidence([e for e in episodes if e.terminated][:1])
        yield Finding("standing_potential", "warning", exact, message, remedy, evidence)
    if found and env.differs_at_limit:
        message = (
            "The shaping is a potential, but a step's reward changes when the time limit falls on "
            "it, although the agent bootstraps there."
        )
        remedy = "Keep the potential at truncation, or audit with bootstraps=False."
        evidence = as_evidence([env.differs_at_limit])
        yield Finding("time_limit", "warning", False, message, remedy, evidence)


def _smooth_basis(points: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the coordinates' products, sizes and cubic splines."""
    z = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    columns = [np.ones(len(z)), *z.T, *abs(points.T) / (points.std(axis=0)[:, None] + 1e-12)]
    columns += [a * b for a, b in itertools.combinations_with_replacement(z.T, 2)]
    for knots in np.quantile(z, np.linspace(0, 1, KNOTS, endpoint=False), axis=0):
        columns += list(np.maximum(z - knots, 0).T ** 3)
    vectors, sizes, _ = np.linalg.svd(np.array(columns).T, full_matrices=False)
    return vectors[:, sizes > 1e-9 * sizes[0]]
