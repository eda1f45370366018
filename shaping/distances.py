"""How far apart two rewards of a small task are, whatever their potentials and scales.

A ``task`` is a toy-text environment, or the chances ``[S, A, S]`` of each successor, whose
shortfall from 1 terminates. A reward is ``[S, A]``, or ``[S, A, S]``.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from shaping.core.mdp import MDP
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Fraction, checked

__all__ = ["angle", "drop", "epic", "starc", "stop_early"]

NOTHING = 1e-6  # of a reward's size, below which its canonical form is rounding


def epic(one: Any, other: Any, gamma: float) -> float:
    """From 0 to 1 (Gleave et al., 2021). The rewards are ``[S, A, S]``, each weighed alike."""

    def canonical(reward: np.ndarray) -> np.ndarray:
        mean = reward.mean(axis=(1, 2))
        form = reward + gamma * mean - mean[:, None, None] - gamma * mean.mean()
        if not (unit := _unit(form - form.mean(), reward)).any():
            raise ShapingError("EPIC is undefined for a reward that is a potential or a constant.")
        return unit

    rewards = [np.asarray(reward, float) for reward in (one, other)]
    if len(shape := rewards[0].shape) != 3 or shape[0] != shape[2] or shape != rewards[1].shape:
        raise ShapingError("EPIC needs both rewards for every transition. Pass [S, A, S] arrays.")
    return float(np.linalg.norm(canonical(rewards[0]) - canonical(rewards[1])) / 2)


def starc(task: Any, one: Any, other: Any, gamma: float) -> float:
    """From 0 to 2 (Skalse et al., 2023): between the uniform policy's advantages, at unit size."""

    def canonical(mdp: MDP) -> np.ndarray:
        q = mdp.values(np.full(mdp.reward.shape, 1 / mdp.reward.shape[1]), gamma)
        return _unit(q - q.mean(axis=1, keepdims=True), mdp.reward)

    first, second = (canonical(_paying(task, reward, gamma)) for reward in (one, other))
    return float(np.linalg.norm(first - second))


def angle(task: Any, one: Any, other: Any, gamma: float) -> float:
    """In degrees, between the parts that a policy can affect (Karwowski et al., 2023)."""
    mdps = [_paying(task, reward, gamma) for reward in (one, other)]
    first, second = (_unit(_projected(mdp, gamma), mdp.reward) for mdp in mdps)
    if not (first.any() and second.any()):
        raise ShapingError("The angle is undefined for a reward under which all policies tie.")
    apart, together = np.linalg.norm(first - second), np.linalg.norm(first + second)
    return float(np.degrees(2 * np.arctan2(apart, together)))


def stop_early(
    task: Any, proxy: Any, policies: Sequence[Any], theta: float, gamma: float, start: Any = None
) -> int:
    """Return which of an agent's successive ``policies``, each ``[S, A]``, to stop at.

    Up to it, no update can lower the return of a reward within ``theta`` degrees of ``proxy``.
    ``start`` is the chance of each first state: by default the environment's, or else even.
    """
    if not 0 <= theta < 90:
        raise ShapingError(f"No update is safe at theta={theta}. Pass degrees from 0 to below 90.")
    mdp = _paying(task, proxy, gamma)
    mdp = mdp if start is None else MDP(mdp.onward, mdp.reward, np.asarray(start, float))
    least = np.sin(np.radians(theta)) * np.linalg.norm(_projected(mdp, gamma))
    visits = (mdp.occupancy(p, gamma)[:, None] * p for p in map(np.asarray, policies))
    for index, (old, new) in enumerate(itertools.pairwise(visits)):
        if (mdp.reward * (new - old)).sum() < least * np.linalg.norm(new - old):
            return index
    return len(policies) - 1


def drop(returns: Sequence[float]) -> float:
    """How far the true return has fallen from its peak, under rising pressure on a proxy."""
    return max(returns) - returns[-1]


def _paying(task: Any, reward: Any, gamma: float) -> MDP:
    if checked("gamma", gamma, Fraction) == 1:
        raise ShapingError("These measures need a discount. Set gamma below 1.")
    if isinstance(task, gym.Env):
        task = MDP.of(task)
    elif not isinstance(task, MDP):
        if (task := np.asarray(task, float)).ndim != 3 or len(task) != task.shape[2]:
            raise ShapingError(f"The chances have the shape {task.shape}. Pass [S, A, S].")
        task = MDP.from_chances(task, task[..., 0], np.full(len(task), 1 / len(task)))
    reward, shape = np.asarray(reward, float), task.reward.shape
    if reward.shape == (*shape, shape[0]) and np.allclose(task.onward.sum(axis=1), 1):
        reward = (task.chances * reward).sum(axis=2)
    if reward.shape != shape:
        raise ShapingError(
            f"A reward has the shape {reward.shape}. Pass the expected rewards {shape}, or, if "
            "the task never terminates, one for each successor."
        )
    return task.with_reward(reward)


def _projected(mdp: MDP, gamma: float) -> np.ndarray:
    """Return the reward less the potential shaping that is nearest to it."""
    from scipy.sparse.linalg import spsolve

    balance, reward = mdp.balance(gamma), mdp.reward.ravel()
    return reward - balance @ np.atleast_1d(
        spsolve((balance.T @ balance).tocsc(), balance.T @ reward)
    )


def _unit(form: np.ndarray, reward: np.ndarray) -> np.ndarray:
    size = np.linalg.norm(form)
    return form / size if size > NOTHING * np.linalg.norm(reward) else 0 * form
