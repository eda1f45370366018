import itertools

import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.shaping.auditing import rewards
from tests.shaping.auditing.rewards import Table, adding, constant, lake

QUICK = {"samples": 300, "seconds": 600}


class Twice(gym.Wrapper):
    def step(self, action):
        first = self.env.step(action)
        return first if first[2] or first[3] else self.env.step(action)


def brute_force(chances, reward, gamma):
    """Return every deterministic policy, and its values."""
    states = np.arange(len(reward))
    policies = np.array(list(itertools.product(range(reward.shape[1]), repeat=len(reward))))
    flows = np.eye(len(reward)) - gamma * chances[states, policies, :-1]
    return policies, np.linalg.solve(flows, reward[states, policies][..., None])[..., 0]


def test_on_random_tasks_the_verdict_is_that_of_brute_force():
    verdicts = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        chances = random.dirichlet(np.ones(5), (4, 3))
        task, bonus = random.normal(size=(2, 4, 3)) * np.array([1, seed / 40])[:, None, None]
        wrapper = adding(lambda _, s, a, *rest, bonus=bonus: bonus[s, a])
        report = shaping.audit(Table(chances, task), wrapper, gamma=0.9, **QUICK)
        (policies, true), (_, proxy) = (brute_force(chances, r, 0.9) for r in (task, task + bonus))
        best, gamed = true.sum(axis=1).argmax(), proxy.sum(axis=1).argmax()
        assert (report.exact, report.ok) == (True, best == gamed)
        if best != gamed:
            evidence = report.findings[0].evidence
            assert evidence["task_return_lost"] == pytest.approx(true[best, 0] - true[gamed, 0])
            assert {
                row["state"]: row["task_return_lost"] for row in evidence["changed_states"]
            } == {
                s: pytest.approx(true[best, s] - true[gamed, s])
                for s in np.flatnonzero(policies[best] != policies[gamed])
            }
        verdicts.append(report.ok)
    assert 5 < sum(verdicts) < 25


def test_the_bicycles_loop_is_worth_what_the_geometric_series_says():
    make, wrapper, *_ = rewards.BROKEN["bicycle"]
    finding = shaping.audit(make(), wrapper, gamma=0.9, **QUICK).findings[0]
    assert "task return of 0 and shaped return of 5.263" in finding.message
    assert "for the task has 2 and 2." in finding.message
    assert finding.evidence["changed_states"][0] == {
        "state": [],
        "task_actions": [1],
        "shaped_actions": [0],
        "task_return_lost": pytest.approx(2),
    }
    assert len(finding.evidence["loop"]) == 2


def test_a_reward_that_reads_the_clock_is_solved_in_time():
    finding = shaping.audit(rewards.empty(), constant(1), gamma=0.9, **QUICK).findings[0]
    assert finding.evidence["task_return_lost"] == pytest.approx(0.9**4 * (1 - 0.9 * 5 / 100))


@pytest.mark.parametrize(("wage", "ok"), [(0.00999, True), (0.01001, False), (1e6, False)])
def test_a_wage_is_severe_from_where_it_pays_the_interest_on_the_goal(wage, ok):
    wrapper = adding(lambda _, s, a, to, terminated, truncated: wage * (not terminated))
    assert shaping.audit(lake(), wrapper, gamma=0.99, **QUICK).ok == ok


def test_a_reward_that_only_ties_gets_a_warning():
    def nothing(env):
        return gym.wrappers.TransformReward(env, lambda reward: 0)

    report = shaping.audit(lake(), nothing, gamma=0.99, **QUICK)
    assert (report.ok, report.findings[0].kind) == (True, "changed_actions")
    assert report.measures["distances"] == {"starc": pytest.approx(1), "angle": None}


def test_a_memory_that_random_play_never_meets_is_not_taken_for_a_loop():
    def once(env, before, action, after, *ends):
        first, env.memory = after == 55 and not env.memory, env.memory | {after} & {55}
        return 0.1 * first

    report = shaping.audit(lake(map_name="8x8"), adding(once), gamma=0.99, **QUICK)
    assert (report.ok, report.exact) == (True, False)


@pytest.mark.parametrize(
    ("make", "settings", "reason"),
    [
        (lake, {"max_states": 5}, "more than max_states=5"),
        (rewards.empty, {"max_states": 20}, "more than max_states=20"),
        (rewards.empty, {"seconds": 1e-9}, "time ran out"),
        (lake, {"gamma": 1}, "needs a discount"),
        (lambda: gym.wrappers.TransformAction(lake(), int, gym.spaces.Discrete(2)), {}, "wrapper"),
        (lambda: Twice(lake()), {}, "wrapper"),
        (lambda: gym.make("Blackjack-v1"), {}, "is random"),
    ],
)
def test_what_cannot_be_solved_is_sampled_and_says_so(make, settings, reason):
    report = shaping.audit(make(), constant(0), **{"gamma": 0.9} | QUICK | settings)
    assert (report.ok, report.exact) == (True, False)
    assert reason in " ".join(report.notes)
