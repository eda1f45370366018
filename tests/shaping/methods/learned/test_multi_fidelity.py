import copy

import gymnasium as gym
import numpy as np
import pytest

import shaping
from shaping.nn.fidelity import FEATURES, Estimate, design
from tests.toys import Script

RANDOM = np.random.default_rng(0)
WAVES = RANDOM.normal(size=FEATURES) * np.geomspace(0.25, 4, FEATURES), RANDOM.random(FEATURES) * 7


def rows(x, low):
    return design(low(x), np.cos(x[:, None] * WAVES[0] + WAVES[1]) / FEATURES**0.5)


def wild(x):
    return np.sin(9 * x) * x


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_linear_relation_is_recovered(unit):
    x = np.linspace(-2, 2, 10)
    estimate = Estimate.fitted(rows(x, wild), unit * (2 * wild(x) + 1))
    assert estimate.weights[:2] / unit == pytest.approx([2, 1], abs=1e-3)


def test_ten_labels_go_further_with_the_cheap_reward_than_without():
    x, everywhere = np.linspace(-2, 2, 10), np.linspace(-2, 2, 200)

    def error(low):
        estimate = Estimate.fitted(rows(x, low), 2 * wild(x) + x**2)
        return abs(estimate(rows(everywhere, low), 0) - 2 * wild(everywhere) - everywhere**2).mean()

    assert error(wild) < error(np.zeros_like) / 5


def test_calls_go_to_different_places_that_have_no_labels():
    known, x = np.linspace(-0.5, 0.5, 30), np.r_[0, 0.2, 3, 3, 3, -3]
    estimate = Estimate.fitted(rows(known, np.zeros_like), np.sin(3 * known))
    assert sorted(x[estimate.least_sure(rows(x, np.zeros_like), 2)]) == [-3, 3]


def height(step):
    return step.next_obs[0]


CALLS = []


def costly(step):
    CALLS.append(step)
    return 2 * step.next_obs[0] + np.sin(step.obs[2] / 2)


def shaped(**settings):
    method = shaping.make("multi_fidelity", low=height, high=costly, **settings)
    return shaping.wrap(gym.make("Pendulum-v1"), method, update_every=200, task_weight=0)


def errors(env, episodes):
    """Play at random, and return the last episode's gaps to the costly reward."""
    env.action_space.seed(0)
    for seed in range(episodes):
        obs, gaps = env.reset(seed=seed)[0], []
        for _ in range(200):
            before, (obs, reward, *_) = obs, env.step(env.action_space.sample())
            gaps.append(abs(reward - 2 * obs[0] - np.sin(before[2] / 2)))
    return np.array(gaps)


def test_the_reward_approaches_the_costly_one_with_a_twentieth_of_the_calls():
    CALLS.clear()
    env = shaped()
    assert errors(env, 1).mean() > 0.5
    assert errors(env, 9).mean() < 0.2
    assert len(CALLS) == env.shaper.summary()["costly_calls"] == 100


def test_calls_after_the_last_save_still_count_against_the_budget(tmp_path):
    CALLS.clear()
    shaped(budget=12, share=1).shaper.save(tmp_path / "start.npz")
    for _ in range(6):  # as if each launch were killed before it could save
        (env := shaped(budget=12, share=1)).shaper.load(tmp_path / "start.npz")
        errors(env, 2)
    errors(copy.deepcopy(env), 2)
    assert 8 < len(CALLS) <= 12
    assert len(env.shaper.service.snapshot()["labels"]) == env.shaper.summary()["costly_calls"] > 8


def test_a_costly_judge_corrects_a_cheap_one_on_captions_that_it_never_saw():
    asked = []

    def strict(goal, caption):
        asked.append(caption)
        return float("cat" in caption)

    settings = {"variant": "captions", "goal": "Find cats.", "synchronous": True, "share": 0.1}
    method = shaping.make("multi_fidelity", judge=lambda *_: 1.0, high=strict, **settings)
    script = Script(
        (["", *(f"A {kind} {i}." for i in range(150) for kind in ("cat", "dog"))], None)
    )
    env = shaping.wrap(script, method, update_every=50)
    for _ in range(2):  # the same captions, first to be labelled and then to be paid
        env.reset(seed=0)
        paid = np.array([env.step(0)[1] > 0 for _ in range(300)])
    env.close()
    assert len(asked) == 30
    assert paid[::2].mean() > 0.95 > 0.05 > paid[1::2].mean()
