"""The teacher's linear programmes (Devidze et al., 2021, 2024). A design is a table ``[S, A]``."""

from collections.abc import Sequence

import numpy as np

from shaping.core.mdp import MDP, is_optimal
from shaping.utils.errors import ShapingError

MAX_PAIRS = 2500  # of a state and an action: the programmes are dense in these
SLACK = 1 + 1e-5  # without which the task's own reward could miss its own gaps, by rounding


class Teacher:
    """Knows the task, and one optimal policy: the target.

    Every design lies within ``limit``, and under it each action that is not optimal loses to the
    target's by at least the state's ``gap``, the smallest such loss under the task's reward. No
    other optimal action beats the target's, so that its values stay the optimal ones.
    """

    def __init__(self, mdp: MDP, gamma: float, limit: float) -> None:
        if mdp.reward.size > MAX_PAIRS or gamma >= 1:
            raise ShapingError(
                f"A teacher needs gamma below 1, and at most {MAX_PAIRS} pairs of a state and an "
                f"action. Here they are {gamma} and {mdp.reward.size}. Use explors instead."
            )
        self.mdp, self.gamma, self.limit = mdp, gamma, limit
        self._chances, q = mdp.chances, mdp.optimal_values(gamma)
        self.advantage = q - q.max(axis=1, keepdims=True)
        self._best, wrong = q.argmax(axis=1), ~is_optimal(q)
        self.target = mdp.taking(self._best)
        self._others = self.target == 0
        self._states = np.nonzero(self._others)[0]  # of each other action
        gap = np.min(-self.advantage, axis=1, where=wrong, initial=np.inf, keepdims=True) / SLACK
        self.gaps = np.where(wrong, gap, 0)[self._others]
        # The target's reward in each state, as a linear function of a design.
        self._paid = (np.eye(len(q))[:, :, None] * self.target).reshape(len(q), -1)
        self._leads = self._lead(mdp.flow(self.target, gamma).solve(self._paid))

    def explicable(self, budget: int, horizons: Sequence[int]) -> tuple[np.ndarray, float]:
        """ExpRD: reward the task's rewarded states, and greedily ``budget`` more.

        Return the design and its loss: the mean shortfall from the gaps, at short ``horizons``.
        """
        leads = [self._lead(self._values_within(horizon)) for horizon in horizons]
        chosen = np.asarray(self.mdp.reward.any(axis=1))
        if budget >= (~chosen).sum():
            return self._closest(leads, np.ones_like(chosen))
        best = self._closest(leads, chosen)
        for _ in range(budget):
            options = [chosen | (np.arange(len(chosen)) == s) for s in np.flatnonzero(~chosen)]
            solved = [(self._closest(leads, states), states) for states in options]
            best, chosen = min(solved, key=lambda option: option[0][1])
        return best

    def informativeness(self, policy: np.ndarray) -> np.ndarray:
        """ExpAdaRD's objective for a learner with ``policy``: the coefficient of each reward."""
        visits = self.mdp.occupancy(self.target, self.gamma) * self.mdp.occupancy(
            policy, self.gamma
        )
        centred = self.advantage - (policy * self.advantage).sum(axis=1, keepdims=True)
        weights = visits[:, None] * policy**2 * centred
        return weights - policy * weights.sum(axis=1, keepdims=True)

    def adaptive(self, policy: np.ndarray) -> np.ndarray:
        """ExpAdaRD: the most informative design for a learner with ``policy``."""
        gain = self.informativeness(policy).ravel()
        cost, bounds = -gain / max(abs(gain).max(), 1e-300), (-self.limit, self.limit)
        design = self._solve(cost, self._leads, self.gaps, bounds)
        return design.reshape(policy.shape)

    def _values_within(self, horizon: int) -> np.ndarray:
        """The target's values over so many steps, as a linear function of a design."""
        values, onward = 0 * self._paid, self._chances[np.arange(len(self._best)), self._best]
        for _ in range(horizon):
            values = self._paid + self.gamma * onward @ values
        return values

    def _lead(self, values: np.ndarray) -> np.ndarray:
        """By how much the target's action beats each other one, likewise."""
        shape = *self._others.shape, -1
        q = np.eye(self._others.size).reshape(shape) + self.gamma * self._chances @ values
        return q[self._states, self._best[self._states]] - q[self._others]

    def _closest(self, leads: list[np.ndarray], states: np.ndarray) -> tuple[np.ndarray, float]:
        from scipy import sparse

        free = np.repeat(states, self._others.shape[1])
        # Each horizon and state has a variable for its shortfall.
        shortfall = sparse.block_diag(
            [sparse.eye_array(len(states)).tocsr()[self._states]] * len(leads)
        )
        short = [np.concatenate(leads)[:, free], shortfall]
        rows = sparse.block_array([short, [sparse.csr_array(self._leads[:, free]), None]])
        count, more = free.sum(), shortfall.shape[1]
        cost = np.repeat([0, 1 / more], [count, more])
        bounds = [(-self.limit, self.limit)] * count + [(0, None)] * more
        short_gaps = np.where(self.gaps > 0, self.gaps, -1e30)  # a tie cannot fall short
        least = np.concatenate([*[short_gaps] * len(leads), self.gaps])
        solution = self._solve(cost, rows, least, bounds)
        design = np.zeros(free.shape)
        design[free] = solution[:count]
        return design.reshape(self._others.shape), float(cost @ solution)

    def _solve(
        self, cost: np.ndarray, rows: np.ndarray, least: np.ndarray, bounds: object
    ) -> np.ndarray:
        """Minimise ``cost @ x`` where ``rows @ x >= least``."""
        from scipy.optimize import linprog

        # The simplex method is the faster, but rounding defeats it on about one programme in 500.
        for method in "highs", "highs-ipm":
            result = linprog(cost, -rows, -least, bounds=bounds, method=method)
            if result.success:
                return result.x
        raise ShapingError(
            f"No reward within {self.limit} keeps the optimal policy ({result.message}). "
            "Raise the shaper's limit."
        )
