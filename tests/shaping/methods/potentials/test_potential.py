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


def test_an_unstated_discount_gets_a_warning():
    with pytest.warns(UserWarning, match="State it"):
        shaping.wrap(gym.make("CartPole-v1"), shaping.Potential(first))


def test_a_nonsensical_discount_is_refused():
    with pytest.raises(shaping.ShapingError, match="gamma=2"):
        shaping.wrap(gym.make("CartPole-v1"), shaping.Potential(first, gamma=2))


@pytest.mark.parametrize("bad", [lambda: math.nan, lambda: [1, 2], lambda: 1 / 0, lambda: None])
def test_a_bad_phi_is_named_with_the_step(bad):
    def my_phi(obs):
        return bad() if obs[0] == 2 else 0.0

    with pytest.raises(shaping.ShapingError, match=r"After 1 steps.*my_phi"):
        bonuses([0, 1, 2], "terminated", shaping.Potential(my_phi))


def test_a_potential_that_changes_takes_back_what_it_credited():
    potentials = {0: 1, 1: 2, 2: 4, 3: 0}
    shaper = shaping.Potential(lambda obs: potentials[obs[0]], gamma=0.9)
    env = shaping.wrap(Script(([0, 1, 2, 3], "terminated")), shaper)
    env.reset()
    rewards = [env.step(0)[1]]
    potentials[1] = 3
    rewards += [env.step(0)[1], env.step(0)[1]]
    assert np.polynomial.polynomial.polyval(0.9, rewards) == pytest.approx(-1, abs=1e-6)


def solve(transitions, rewards, gamma):
    """Return the optimal action values of an MDP whose last state is terminal."""
    values = np.zeros(len(transitions))
    for _ in range(300):
        action_values = (transitions * (rewards + gamma * values)).sum(axis=2)
        values = np.append(action_values[:-1].max(axis=1), 0)
    return action_values[:-1]


def shaping_table(phi, gamma):
    """Return what the wrapper pays between each pair of states, of which the last is terminal."""
    last = len(phi) - 1
    pairs = [(s, t) for s in range(len(phi)) for t in range(len(phi))]
    script = Script(*((pair, "terminated" if pair[1] == last else "truncated") for pair in pairs))
    env = shaping.wrap(script, shaping.Potential(lambda obs: phi[int(obs[0])]), gamma=gamma)
    return np.reshape([play_episode(env) for _ in pairs], (len(phi), 1, len(phi)))


@pytest.mark.parametrize("seed", range(10))
def test_the_optimal_policies_of_random_mdps_are_unchanged(seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet([0.3] * 6, (6, 3)), rng.normal(size=(6, 3, 6))
    phi, gamma = 10 * rng.normal(size=6), rng.uniform(0.5, 0.95)
    plain = solve(transitions, rewards, gamma)
    shaped = solve(transitions, rewards + shaping_table(phi, gamma), gamma)
    np.testing.assert_allclose(shaped, plain - phi[:-1, None], atol=1e-3)
    assert shaped.argmax(axis=1).tolist() == plain.argmax(axis=1).tolist()


def test_a_value_function_pays_the_advantage_on_average():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet([0.3] * 6, (6, 3)), np.arange(6) == 5
    action_values = solve(transitions, rewards, 0.9)
    values = np.append(action_values.max(axis=1), 0)
    expected = (transitions * (rewards + shaping_table(values, 0.9))).sum(axis=2)[:-1]
    np.testing.assert_allclose(expected, action_values - values[:-1, None], atol=1e-5)
