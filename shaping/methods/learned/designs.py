"""The teacher's linear programmes (Devidze et al., 2021, 2024). A design is a table ``[S, A]``."""

from collections.abc import Sequence

import numpy as np

from shaping.core.mdp import MDP, is_optimal
from shaping.utils.errors import ShapingError

MAX_PAIRS = 2500  # state-action pairs, in which the programmes are dense
SLACK = 1 + 1e-5  # or else rounding could make the task reward miss its own gaps


class Teacher:
    """Designs rewards from the task's MDP and one optimal policy, the target.

    Every design lies within ``limit``. Under it, each suboptimal action is worse than the target's
    by at least the state's ``gap``, the smallest such difference under the task reward. No other
    optimal action beats the target's, so the target's values stay optimal.
    """

    def __init__(self, mdp: MDP, gamma: float, limit: float) -> None:
        if mdp.reward.size > MAX_PAIRS or gamma >= 1:
            raise ShapingError(
                f"A teacher needs gamma below 1, and at most {MAX_PAIRS} state-action pairs. "
                f"Here they are {gamma} and {mdp.reward.size}. Use explors instead."
            )
        self.mdp, self.gamma, self.limit = mdp, gamma, limit
        self._transitions, q = mdp.chances, mdp.optimal_values(gamma)
        self.advantage = q - q.max(axis=1, keepdims=True)
        self._best, wrong = q.argmax(axis=1), ~is_optimal(q)
        self.target = mdp.taking(self._best)
        self._others = self.target == 0
        self._states = np.nonzero(self._others)[0]  # of each other action
        gap = np.min(-self.advantage, axis=1, where=wrong, initial=np.inf, keepdims=True) / SLACK
        self.gaps = np.where(wrong, gap, 0)[self._others]
        # The target's reward in each state, as a linear function of a design.
        self._target_reward = (np.eye(len(q))[:, :, None] * self.target).reshape(len(q), -1)
        self._margins = self._margin(mdp.flow(self.target, gamma).solve(self._target_reward))

    def explicable(self, budget: int, horizons: Sequence[int]) -> tuple[np.ndarray, float]:
        """ExpRD: reward the task's rewarded states, and greedily ``budget`` more.

        Return the design and its loss: the mean shortfall from the gaps, at short ``horizons``.
        """
        margins = [self._margin(self._values_within(horizon)) for horizon in horizons]
        chosen = np.asarray(self.mdp.reward.any(axis=1))
        if budget >= (~chosen).sum():
            return self._closest(margins, np.ones_like(chosen))
        best = self._closest(margins, chosen)
        for _ in range(budget):
            options = [chosen | (np.arange(len(chosen)) == s) for s in np.flatnonzero(~chosen)]
            solved = [(self._closest(margins, states), states) for states in options]
            best, chosen = min(solved, key=lambda option: option[0][1])
        return best

    def informativeness(self, policy: np.ndarray) -> np.ndarray:
        """ExpAdaRD's objective for an agent with ``policy``: the coefficient of each reward."""
        occupancy = self.mdp.occupancy
        visits = occupancy(self.target, self.gamma) * occupancy(policy, self.gamma)
        centred = self.advantage - (policy * self.advantage).sum(axis=1, keepdims=True)
        weights = visits[:, None] * policy**2 * centred
        return weights - policy * weights.sum(axis=1, keepdims=True)

    def adaptive(self, policy: np.ndarray) -> np.ndarray:
        """ExpAdaRD: the most informative design for an agent with ``policy``."""
        gain = self.informativeness(policy).ravel()
        cost, bounds = -gain / max(abs(gain).max(), 1e-300), (-self.limit, self.limit)
        return self._solve(cost, self._margins, self.gaps, bounds).reshape(policy.shape)

    def _values_within(self, horizon: int) -> np.ndarray:
        """The target's values over ``horizon`` steps, as a linear function of a design."""
        onward = self._transitions[np.arange(len(self._best)), self._best]
        values = 0 * self._target_reward
        for _ in range(horizon):
            values = self._target_reward + self.gamma * onward @ values
        return values

    def _margin(self, values: np.ndarray) -> np.ndarray:
        """The target action's lead over each other one, as a linear function of a design."""
        shape = *self._others.shape, -1
        q = np.eye(self._others.size).reshape(shape) + self.gamma * self._transitions @ values
        return q[self._states, self._best[self._states]] - q[self._others]

    def _closest(self, margins: list[np.ndarray], states: np.ndarray) -> tuple[np.ndarray, float]:
        from scipy import sparse

        free = np.repeat(states, self._others.shape[1])
        # Each horizon and state has a variable for its shortfall.
        of_state = sparse.eye_array(len(states)).tocsr()[self._states]
        shortfall = sparse.block_diag([of_state] * len(margins))
        short = [np.concatenate(margins)[:, free], shortfall]
        rows = sparse.block_array([short, [sparse.csr_array(self._margins[:, free]), None]])
        count, more = free.sum(), shortfall.shape[1]
        cost = np.repeat([0, 1 / more], [count, more])
        bounds = [(-self.limit, self.limit)] * count + [(0, None)] * more
        short_gaps = np.where(self.gaps > 0, self.gaps, -1e30)  # a tie cannot fall short
        least = np.concatenate([*[short_gaps] * len(margins), self.gaps])
        solution = self._solve(cost, rows, least, bounds)
        design = np.zeros(free.shape)
        design[free] = solution[:count]
        return design.reshape(self._others.shape), float(cost @ solution)

    def _solve(
        self, cost: np.ndarray, rows: np.ndarray, least: np.ndarray, bounds: object
    ) -> np.ndarray:
        """Minimise ``cost @ x`` where ``rows @ x >= least``."""
        from scipy.optimize import linprog

        # The simplex method is faster, but rounding defeats it on about one programme in 500.
        for method in "highs", "highs-ipm":
            result = linprog(cost, -rows, -least, bounds=bounds, method=method)
            if result.success:
                return result.x
        raise ShapingError(
            f"No reward within {self.limit} keeps the optimal policy ({result.message}). "
            "Raise the shaper's limit."
        )
