import math

import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.toys import Script, play_episode


def first(obs):
    return obs[0]


def bonuses(states, ending, shaper=None, **options):
    shaper = shaper or shaping.Potential(first, gamma=0.9)
    return play_episode(shaping.wrap(Script((states, ending)), shaper, **options))


@pytest.mark.parametrize("ending", ["terminated", "both"])
def test_termination_zeroes_the_potential(ending):
    assert bonuses([1, 2, 4, 5], ending) == pytest.approx([0.8, 1.6, -4], abs=1e-6)


@pytest.mark.parametrize(("bootstraps", "expected"), [(True, 0.5), (False, -4)])
def test_truncation_follows_the_learner(bootstraps, expected):
    assert bonuses([4, 5], "truncated", bootstraps=bootstraps) == pytest.approx([expected])


def test_a_constant_potential_charges_rent():
    assert bonuses([10, 10, 10], "terminated") == pytest.approx([-1, -10])


def test_a_lap_is_worth_nothing():
    there, back = bonuses([0, 1, 0], "truncated")
    assert (there, back) == pytest.approx((0.9, -1))
    assert there + 0.9 * back == pytest.approx(0, abs=1e-6)


def test_discounted_bonuses_telescope():
    rng = np.random.default_rng(0)
    episodes = [
        (rng.normal(size=rng.integers(2, 12)).tolist(), rng.choice(["terminated", "truncated"]))
        for _ in range(20)
    ]
    env = shaping.wrap(Script(*episodes), shaping.Potential(first, weight=2), gamma=0.8)
    for states, ending in episodes:
        rewards = play_episode(env)
        last = 0.8 ** len(rewards) * states[-1] * (ending == "truncated")
        total = sum(0.8**t * reward for t, reward in enumerate(rewards))
        assert total == pytest.approx(2 * (last - states[0]), abs=1e-5)


def test_phi_is_plain_python():
    def phi(obs):
        return math.sqrt(obs[0]) if obs[0] > 0 else 0

    assert bonuses([-1, 4], "truncated", shaping.Potential(phi)) == pytest.approx([0.99 * 2])


def test_another_discount_is_refused():
    with pytest.raises(shaping.ShapingError, match=r"Pass gamma=0\.99"):
        shaping.wrap(gym.make("CartPole-v1"), shaping.Potential(first, gamma=0.9), gamma=0.99)


def test_a_nonsensical_discount_is_refused():
    with pytest.raises(shaping.ShapingError, match="gamma=2"):
        shaping.wrap(gym.make("CartPole-v1"), shaping.Potential(first, gamma=2))


@pytest.mark.parametrize("bad", [lambda: math.nan, lambda: [1, 2], lambda: 1 / 0, lambda: None])
def test_a_bad_phi_is_named_with_the_step(bad):
    def my_phi(obs):
        return bad() if obs[0] == 2 else 0.0

    with pytest.raises(shaping.ShapingError, match=r"After 1 steps.*my_phi"):
        bonuses([0, 1, 2], "terminated", shaping.Potential(my_phi))
