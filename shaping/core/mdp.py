"""Tasks that are small enough to write down, and their exact solution."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym
import numpy as np

from shaping.utils.errors import ShapingError


def has_table(env: gym.Env[Any, Any]) -> bool:
    """Whether it states its transitions, as Gymnasium's toy-text tasks do."""
    return all(hasattr(env.unwrapped, name) for name in ("P", "initial_state_distrib"))


@dataclasses.dataclass(frozen=True, eq=False)
class MDP:
    """``S`` states and ``A`` actions. A policy is an array of probabilities ``[S, A]``.

    Attributes:
        onward: Sparse ``[S * A, S]``, the next states' probabilities. Termination has the rest.
        reward: ``[S, A]``, expected.
        start: ``[S]``, the probability of each first state.
    """

    onward: Any
    reward: np.ndarray
    start: np.ndarray

    @classmethod
    def of(cls, env: gym.Env[Any, Any]) -> Self:
        inner: Any = env.unwrapped
        if not has_table(env):
            raise ShapingError(
                f"{type(inner).__name__} has no table of transitions. Use a task with the "
                "attributes P and initial_state_distrib, such as FrozenLake-v1 or FourRooms."
            )
        shape = len(inner.P), len(inner.P[0])
        outcomes = [(s, a, *outcome) for s, a in np.ndindex(shape) for outcome in inner.P[s][a]]
        return cls.from_outcomes(outcomes, shape, inner.initial_state_distrib)

    @classmethod
    def from_outcomes(cls, outcomes: Sequence[Any], shape: tuple[int, int], start: Any) -> Self:
        """Each outcome is (state, action, probability, next state, reward, terminated)."""
        from scipy import sparse

        s, a, chance, successor, reward, terminated = np.array(outcomes, float).T
        pairs, size = (s * shape[1] + a).astype(int), shape[0] * shape[1]
        places = pairs, np.where(terminated, 0, successor).astype(int)
        onward = sparse.csr_array((chance * (1 - terminated), places), (size, shape[0]))
        expected = np.bincount(pairs, chance * reward, size).reshape(shape)
        return cls(onward, expected, np.asarray(start, float))

    @classmethod
    def from_chances(cls, chances: np.ndarray, reward: np.ndarray, start: np.ndarray) -> Self:
        from scipy import sparse

        return cls(sparse.csr_array(chances.reshape(-1, len(chances))), reward, start)

    @property
    def chances(self) -> np.ndarray:
        """``onward`` as an array ``[S, A, S]``."""
        return self.onward.toarray().reshape(*self.reward.shape, -1)

    def with_reward(self, reward: np.ndarray) -> Self:
        return dataclasses.replace(self, reward=reward)

    def backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """Return ``Q``, if the successors have these values."""
        return self.reward + gamma * (self.onward @ values).reshape(self.reward.shape)

    def values(self, policy: np.ndarray, gamma: float) -> np.ndarray:
        """Return the policy's ``Q``."""
        return self.backup(self.flow(policy, gamma).solve((policy * self.reward).sum(1)), gamma)

    def occupancy(self, policy: np.ndarray, gamma: float) -> np.ndarray:
        """Return the discounted visits to each state."""
        return self.flow(policy, gamma).solve(self.start, "T")

    def balance(self, gamma: float) -> Any:
        r"""Return the sparse ``[S * A, S]`` of :math:`1[s = s'] - \gamma P(s' | s, a)`."""
        from scipy import sparse

        states, actions = self.reward.shape
        return sparse.kron(sparse.eye_array(states), np.ones((actions, 1))) - gamma * self.onward

    def flow(self, policy: np.ndarray, gamma: float) -> Any:
        r"""Return :math:`I - \gamma P_\pi`, factorised."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        rows = np.arange(0, policy.size + 1, policy.shape[1])
        choices = sparse.csr_array((policy.ravel(), np.arange(policy.size), rows))
        return splu((sparse.eye_array(len(policy)) - gamma * choices @ self.onward).tocsc())

    def optimal_values(self, gamma: float, allowed: np.ndarray | bool = True) -> np.ndarray:
        """Return ``Q`` under the best policy of ``allowed`` actions, by policy iteration."""
        chosen = best_of(self.reward, allowed)
        while True:
            q = self.values(self.taking(chosen), gamma)
            better, states = best_of(q, allowed), np.arange(len(q))
            worse = q[states, chosen] < q[states, better] - 1e-11 * abs(q).max()
            if not worse.any():
                return q
            chosen = np.where(worse, better, chosen)

    def taking(self, actions: Any) -> np.ndarray:
        """Return the policy that takes one action in each state."""
        return np.eye(self.reward.shape[1])[actions]


def best_of(q: np.ndarray, allowed: np.ndarray | bool) -> np.ndarray:
    return np.where(allowed, q, -np.inf).argmax(axis=1)


def is_optimal(q: np.ndarray, precision: float = 1e-9) -> np.ndarray:
    """Return which actions are best in their states, to within a share of the largest value."""
    return q >= q.max(axis=1, keepdims=True) - precision * abs(q).max()
