"""Q-learning in four rooms, under the task's reward and under the teacher's designs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from envs import catalog
from experiments.plots.tables import markdown
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.core.mdp import MDP
from shaping.methods.learned.designs import Teacher
from shaping.methods.learned.teacher import ExpRD

GAMMA, LIMIT, STEPS = 0.95, 10.0, 50
RATE, EPSILON = 0.5, 0.1
EPISODES, CHECK_EVERY, SOLVED = 20_000, 5, 0.9
SEEDS = range(1, 21)
BUDGETS = 5, ExpRD.budget, 48  # the paper's, ours, and every other state


def greedy(q: np.ndarray) -> np.ndarray:
    best = q == q.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def episodes_to_solve(mdp: MDP, design: Callable[[np.ndarray], np.ndarray], seed: int) -> int:
    """Return when the greedy policy first has ``SOLVED`` of the optimal value, on the task."""
    random, q = np.random.default_rng(seed), np.zeros(mdp.reward.shape)
    best, bounds = mdp.start @ mdp.optimal_values(GAMMA).max(axis=1), mdp.chances.cumsum(axis=2)
    for episode in range(EPISODES):
        if episode % CHECK_EVERY == 0:
            policy = greedy(q)
            if mdp.start @ (policy * mdp.values(policy, GAMMA)).sum(axis=1) >= SOLVED * best:
                return episode
            reward = design((1 - EPSILON) * policy + EPSILON / len(q.T))
        s = int(mdp.start.argmax())
        for explore, pick, lot in random.random((STEPS, 3)):
            options = np.flatnonzero((q[s] == q[s].max()) | (explore < EPSILON))
            a = options[int(pick * len(options))]
            ended = (successor := int(bounds[s, a].searchsorted(lot))) == len(q)
            q[s, a] += RATE * (
                reward[s, a] + (0 if ended else GAMMA * q[successor].max()) - q[s, a]
            )
            if ended:
                break
            s = successor
    return EPISODES


def tables() -> dict[str, str]:
    arms = read_table("designed_rewards").groupby("reward", sort=False)["episodes"]
    rows = [
        [name, f"{own.median():.0f}", measuring.mean_and_interval(own, 0), f"{own.max()}"]
        for name, own in arms
    ]
    return {"designed_rewards": markdown(["Reward", "Median", "Mean", "Slowest"], rows)}


def retrain(folder: Path) -> None:
    mdp = MDP.of(catalog.make("FourRooms-v0"))
    teacher = Teacher(mdp, GAMMA, LIMIT)
    fixed = {"The task's": mdp.reward} | {
        f"ExpRD, `budget={budget}`": teacher.explicable(budget, ExpRD.horizons)[0]
        for budget in BUDGETS
    }
    arms = {name: lambda policy, table=table: table for name, table in fixed.items()}
    rows = [
        {"reward": name, "seed": seed, "episodes": episodes_to_solve(mdp, design, seed)}
        for name, design in (arms | {"ExpAdaRD": teacher.adaptive}).items()
        for seed in SEEDS
    ]
    write_table("designed_rewards", rows)
