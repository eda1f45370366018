import math

import flax.linen as nn
import gymnasium as gym
import jax
import numpy as np
import pytest
from stable_baselines3 import SAC

import shaping
from envs import catalog
from shaping.core.frozen import PATIENCE
from shaping.methods.learned.heron import SegmentNetwork, rank
from shaping.nn.preferences import Scorer, bradley_terry_loss
from shaping.sb3 import recompute_in_replay
from tests.toys import Script, play_episode

RANKING = ["-angle", "-speed", "-torque"]


def pair_loss(scores, preferences):
    return bradley_terry_loss(scores[0::2], scores[1::2], preferences)


def test_equal_sums_cost_ln_2_and_a_constant_changes_nothing():
    assert bradley_terry_loss(np.ones(1), np.ones(1), np.ones(1)) == pytest.approx(math.log(2))
    segments = np.random.default_rng(0).normal(size=(2, 5, 3))
    params = SegmentNetwork(()).init(jax.random.key(0), segments)
    shifted = jax.tree.map(lambda x: x + 7 * (x.ndim == 1), params)
    gaps = [np.diff(SegmentNetwork(()).apply(weights, segments)) for weights in (params, shifted)]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-5)


def test_an_ensemble_recovers_a_linear_reward_and_its_members_differ():
    random, truth = np.random.default_rng(0), np.array([1.0, -0.5, 0.0])
    segments = random.normal(size=(400, 256, 4, 3)).astype(np.float32)
    sums = segments.sum(axis=2) @ truth
    labels = random.random((400, 128)) < nn.sigmoid(sums[:, 0::2] - sums[:, 1::2])
    scorer = Scorer.create(SegmentNetwork(()), jax.random.key(0), segments[0], members=3)
    same = scorer.replace(params=jax.tree.map(lambda x: x[np.zeros(3, int)], scorer.params))
    fitted, _ = same.fit(pair_loss, 0.02, segments, labels.astype(float))
    weights = fitted.scores(np.eye(3)[:, None]) - fitted.scores(np.zeros((1, 1, 3)))
    np.testing.assert_allclose(weights, np.tile(truth, (3, 1)).T, atol=0.12)
    assert np.ptp(weights, axis=1).min() > 1e-4  # each had a resample of its own


def test_the_ranking():
    first, second = np.random.default_rng(0).integers(3, size=(2, 200, 3))
    order = [(a > b) + (a == b) / 2 for a, b in zip(first.tolist(), second.tolist(), strict=True)]
    assert rank(first, second, 0).tolist() == order
    margins, scale = np.array([1, 0.5, 0]), np.array([8, 0.25, 2])
    assert (rank(first, second, margins) == 1 - rank(second, first, margins)).all()
    assert (
        rank(first, second, margins) == rank(scale * first, scale * second, scale * margins)
    ).all()
    cycle = np.array([(0, 3), (0.8, 2), (1.6, 1)])
    assert rank(cycle, np.roll(cycle, -1, axis=0), np.array([1, 0])).tolist() == [1, 1, 1]


@pytest.mark.parametrize(("signal", "sign"), [("number", 1), ("-number", -1)])
def test_the_reward_follows_the_signal_once_it_has_learned(signal, sign):
    shaper = shaping.make("heron", signals=[signal], margin=0.1, learning_rate=0.02, hidden=(8,))
    env = shaping.wrap(Script(([0, 1, 2, 3, 4], "truncated")), shaper, update_every=4)
    rewards = [play_episode(env) for _ in range(4)]
    assert rewards[0] == [0] * 4
    assert (sign * np.diff(rewards[-1]) > 0).all()
    assert (np.mean(rewards[-1]), np.std(rewards[-1])) == pytest.approx((0, 1), abs=0.1)


def test_segments_never_span_two_episodes():
    shaper = shaping.make("heron", signals=["number"], segment=3, capacity=16, hidden=())
    env = shaping.wrap(Script(([0, 1, 2, 3, 4], "terminated")), shaper, update_every=8)
    for _ in range(2):
        play_episode(env)
    ranked = env.shaper.state.shared
    assert ranked.segments[: int(ranked.seen), :, 0].tolist() == [[1, 2, 3], [2, 3, 4]] * 2


def test_replay_samples_have_the_present_reward():
    shaper = shaping.make("heron", signals=RANKING, hidden=(8,))
    env = shaping.wrap(catalog.make("Pendulum-v1"), shaper, task_weight=0, gamma=0.99)
    model = SAC("MlpPolicy", env, buffer_size=200, learning_starts=1000, seed=0)
    recompute_in_replay(model)
    model.learn(128)  # every step was paid 0, before the first update
    sample = model.replay_buffer.sample(256)
    obs, torque = sample.next_observations.numpy(), 2 * sample.actions.numpy()[:, 0]
    signals = [np.arctan2(obs[:, 1], obs[:, 0]) ** 2, obs[:, 2] ** 2, torque**2]
    step = shaping.Transition(*[None] * 8, next_features=signals)
    expected = env.shaper.method.score(env.shaper.state, step, ())
    assert np.std(expected) > 0.5
    np.testing.assert_allclose(sample.rewards.numpy()[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signals": ["height"]}, "info has no 'height'"),
        ({"signals": []}, "at least 1"),
        ({"signals": ["a", "b"], "margin": [1]}, "2 signals and 1 margins"),
        ({"signals": ["a"], "segment": 1024, "updates": 1024, "batch_size": 4096}, "1 GiB"),
    ],
)
def test_bad_signals_are_refused(settings, message):
    with pytest.raises(shaping.ShapingError, match=message):
        play_episode(shaping.wrap(gym.make("CartPole-v1"), shaping.make("heron", **settings)))


def test_a_ranking_that_never_decides_is_named():
    shaper = shaping.make("heron", signals=["number"], margin=10, hidden=(), updates=1)
    env = shaping.wrap(Script(([1, 2], "truncated")), shaper, update_every=1)
    with pytest.warns(UserWarning, match="Lower margin or segment"):
        assert [play_episode(env) for _ in range(PATIENCE + 1)] == [[0]] * (PATIENCE + 1)
