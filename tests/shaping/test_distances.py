import numpy as np
import pytest
from scipy.special import softmax

import shaping
from shaping import distances
from shaping.core.mdp import MDP
from tests.toys import frozen_lake

GAMMA = 0.9


def random_task(seed):
    random = np.random.default_rng(seed)
    return random.dirichlet([0.3] * 5, (5, 3)), *random.normal(size=(2, 5, 3, 5)), random


def test_potentials_scales_and_constants_make_no_distance_and_a_sign_the_most():
    chances, reward, other, random = random_task(0)
    phi = random.normal(size=5)
    same = 3 * reward + GAMMA * phi - phi[:, None, None] + 2
    for twin, expected in (same, [0, 0, 0]), (-reward, [1, 2, 180]):
        measured = [
            distances.epic(reward, twin, GAMMA),
            distances.starc(chances, reward, twin, GAMMA),
            distances.angle(chances, reward, twin, GAMMA),
        ]
        assert measured == pytest.approx(expected, abs=1e-6)
    assert 0.5 < distances.epic(reward, other, GAMMA) < 0.9
    with pytest.raises(shaping.ShapingError, match="EPIC is undefined"):
        distances.epic(reward, same - 3 * reward, GAMMA)


def test_the_angle_is_that_of_the_projection_by_the_pseudoinverse():
    chances, one, other, _ = random_task(1)
    balance = (np.eye(5)[:, None] - GAMMA * chances).reshape(15, 5).T
    project = np.eye(15) - np.linalg.pinv(balance) @ balance
    a, b = (project @ (chances * reward).sum(axis=2).ravel() for reward in (one, other))
    expected = np.degrees(np.arccos(a @ b / np.linalg.norm(a) / np.linalg.norm(b)))
    assert distances.angle(chances, one, other, GAMMA) == pytest.approx(expected)


def test_no_update_before_the_stop_lowers_the_true_return():
    stops, drops = [], []
    for seed in range(20):
        chances, true, noise, _ = random_task(seed)
        mdp = MDP.from_chances(chances, (chances * true).sum(axis=2), np.full(5, 0.2))
        proxy = (chances * (true + noise)).sum(axis=2)
        q = mdp.with_reward(proxy).optimal_values(GAMMA)
        policies = [softmax(pressure * q, axis=1) for pressure in np.geomspace(0.1, 100, 30)]
        returns = [(policy * mdp.values(policy, GAMMA)).sum() for policy in policies]
        theta = distances.angle(chances, true, proxy, GAMMA)
        stops.append(distances.stop_early(chances, proxy, policies, theta, GAMMA))
        assert (np.diff(returns[: stops[-1] + 1]) >= 0).all()
        drops.append(distances.drop(returns))
    assert np.count_nonzero(stops) > 5
    assert np.count_nonzero(drops) > 5


def test_the_drop():
    assert distances.drop([0, 0.8, 0.5]) == pytest.approx(0.3)


def test_a_provers_value_as_a_potential_pays_its_advantage():
    mdp, prover = MDP.of(frozen_lake()), np.full((16, 4), 0.25)
    q = mdp.values(prover, GAMMA)
    value = q.mean(axis=1)
    env = shaping.wrap(frozen_lake(), shaper := shaping.Potential(value.__getitem__), gamma=GAMMA)
    env.reset(seed=0)
    paid = {}
    for _ in range(40):
        env.reset()
        cell, reward, *_ = env.step(1)
        paid[cell] = reward
    assert np.mean([*paid.values()]) == pytest.approx(q[0, 1] - value[0], abs=1e-8)
    assert shaping.audit(frozen_lake(), shaper, gamma=GAMMA, samples=100).findings == []


@pytest.mark.parametrize(
    ("measure", "arguments", "message"),
    [
        (distances.starc, (frozen_lake(), np.ones((16, 4, 16)), 0, GAMMA), "expected rewards"),
        (distances.starc, (np.ones((2, 2)), 0, 0, GAMMA), r"Pass \[S, A, S\]"),
        (distances.angle, (frozen_lake(), 0, 0, 1), "below 1"),
        (distances.epic, (np.ones((2, 2)), np.ones((2, 2)), GAMMA), "every transition"),
        (distances.stop_early, (frozen_lake(), 0, [], 90, GAMMA), "below 90"),
    ],
)
def test_bad_input_is_named(measure, arguments, message):
    with pytest.raises(shaping.ShapingError, match=message):
        measure(*arguments)
