"""Solving a tabular model under the task reward and under the shaped reward."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from shaping import distances
from shaping.auditing.model import TabularModel
from shaping.core.mdp import MDP, best_of, is_optimal
from shaping.utils.errors import ShapingError

SINGLE, DOUBLE = 1e-6, 1e-9  # actions tie within this share of the largest value
FINEST = 1e-12  # the same, with almost no allowance for rounding
TASK, SHAPED = 0, 1


class Solution(NamedTuple):
    """The best policy for one reward, with ties broken by the other.

    Attributes:
        plan: The action by step and state. The last row holds from then on.
        regret: ``[S, A]``, each action's regret under the first reward, at the state's depth.
        optimal: ``[S, A]``, which actions have no regret.
        values: ``[2, S]``, its task and shaped returns from there.
    """

    plan: np.ndarray
    regret: np.ndarray
    optimal: np.ndarray
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class Verdict:
    """How the two solutions differ.

    Attributes:
        returns: ``[2, 2]``, each solution's expected task and shaped returns.
        changed: The states where an action that is worse for the task has become optimal.
        loses: Whether the optimal policy of the shaped reward loses task return.
        blurred: Whether the tolerance for rounding could hide a loss.
    """

    honest: Solution
    gamed: Solution
    returns: np.ndarray
    loses: bool
    changed: list[dict[str, Any]]
    distances: dict[str, float | None]
    blurred: bool


def solve(model: TabularModel, gamma: float) -> Verdict:
    mdps = [model.mdp(which) for which in (TASK, SHAPED)]
    slopes = [model.mdp(which, slopes=True).reward for which in (TASK, SHAPED)]
    added = np.array([edge.rewards[SHAPED] - edge.rewards[TASK] for *_, edge in model.each()])
    single = np.allclose(added, added.astype(np.float32), 1e-12, 0) and (added % 1).any()
    honest = _solve(model, mdps, slopes, gamma, TASK, DOUBLE)
    gamed = _solve(model, mdps, slopes, gamma, SHAPED, SINGLE if single else DOUBLE)
    lost, rounding = honest.values[TASK] - gamed.values[TASK], 20 * SINGLE
    noise = rounding * max(abs(honest.values).max(), abs(gamed.values).max())
    prefers = ~(gamed.optimal & honest.optimal).any(axis=1)
    admits = (gamed.optimal & (honest.regret > noise) & ~honest.optimal).any(axis=1)
    changed = [
        {
            "state": model.names[s],
            "task_actions": (np.flatnonzero(honest.optimal[s]) + model.first_action).tolist(),
            "shaped_actions": (np.flatnonzero(gamed.optimal[s]) + model.first_action).tolist(),
            "task_return_lost": max(float(lost[s]), 0.0),
        }
        for s in sorted(np.flatnonzero(prefers | admits), key=lambda s: -lost[s])
    ]
    returns = np.array([honest.values, gamed.values]) @ mdps[TASK].start
    loses = returns[0, TASK] - returns[1, TASK] > rounding * abs(honest.values[TASK]).max()
    loses &= returns[1, SHAPED] > returns[0, SHAPED]
    # Ties go to the task, and the larger the shaped values, the more counts as a tie.
    literal = _solve(model, mdps, slopes, gamma, SHAPED, FINEST).values[TASK] @ mdps[TASK].start
    stake = max(abs(returns[0, TASK]), abs(literal)) * rounding
    stake += DOUBLE * abs(honest.values[TASK]).max()
    worse_ties = (gamed.optimal & ~honest.optimal).any()
    blurred = returns[0, TASK] - literal > stake
    blurred |= worse_ties and DOUBLE * abs(gamed.values[SHAPED]).max() > stake
    rewards = mdps[TASK], mdps[TASK].reward, mdps[SHAPED].reward, gamma
    apart: dict[str, float | None] = {"starc": distances.starc(*rewards), "angle": None}
    with contextlib.suppress(ShapingError):
        apart["angle"] = distances.angle(*rewards)
    return Verdict(honest, gamed, returns, bool(loses), changed, apart, bool(blurred))


def _solve(
    model: TabularModel,
    mdps: list[MDP],
    slopes: list[np.ndarray],
    gamma: float,
    first: int,
    precision: float,
) -> Solution:
    """Solve the stationary problem at the time limit, and work back to the first step."""

    def at(t: int) -> list[MDP]:
        return [m.with_reward(m.reward + t * slope) for m, slope in zip(mdps, slopes, strict=True)]

    last, second, states = max(model.limit - 1, 0), 1 - first, np.arange(len(model.edges))
    own = at(last)[first].optimal_values(gamma)
    allowed = is_optimal(own, precision)
    chosen = best_of(at(last)[second].optimal_values(gamma, allowed), allowed)
    both = np.array([mdp.values(mdp.taking(chosen), gamma)[states, chosen] for mdp in at(last)])
    plan = np.zeros((last + 1, len(states)), np.min_scalar_type(own.shape[1]))
    solution = Solution(plan, own.max(axis=1, keepdims=True) - own, allowed.copy(), both.copy())
    plan[last], depths = chosen, np.array(model.depths)
    for t in reversed(range(last)):
        own = at(t)[first].backup(own.max(axis=1), gamma)
        q = np.array([mdp.backup(values, gamma) for mdp, values in zip(at(t), both, strict=True)])
        plan[t] = best_of(q[second], allowed := is_optimal(own, precision))
        both, met = q[:, states, plan[t]], depths == t
        solution.regret[met] = (own.max(axis=1, keepdims=True) - own)[met]
        solution.optimal[met], solution.values[:, met] = allowed[met], both[:, met]
    return solution
