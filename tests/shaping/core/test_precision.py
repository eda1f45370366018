import numpy as np
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory, LocalPool
from shaping.runtime.rescoring import ScoreInputs
from shaping.utils.spaces import default_encoding
from tests.toys import Script, play_episode


def climb():
    return Script(([0, 1, 3], "truncated"))


def balance(offset):
    return shaping.Potential(lambda obs: offset + float(obs[0]))


@pytest.mark.parametrize("offset", [1e8, -1e12, 4e15])
def test_an_offset_takes_nothing_from_the_differences(offset):
    assert play_episode(shaping.wrap(climb(), balance(offset), gamma=1.0)) == [1, 2]


@pytest.mark.parametrize("gamma", [0.99, 1 - 1e-6, 1 - 1e-8])
def test_the_discount_is_not_rounded_either(gamma):
    expected = [gamma * (1e8 + 1) - 1e8, gamma * (1e8 + 3) - (1e8 + 1)]
    paid = play_episode(shaping.wrap(climb(), balance(1e8), gamma=gamma))
    assert paid == pytest.approx(expected, rel=2e-7, abs=1e-6)


def test_a_learners_pool_keeps_the_digits():
    features = balance(1e8).replace(gamma=1.0).features()
    pool = LocalPool(EnvFactory(climb, default_encoding, features), 1)
    pool.reset([0])
    assert pool.step([0])[0].successor.features["phi"].sum(dtype=float) == 1e8 + 1


def test_replay_keeps_the_digits_and_reads_potentials_of_single_precision():
    env, inputs = shaping.wrap(climb(), balance(1e8), gamma=1.0), ScoreInputs(2)
    env.reset()
    env.step(0)
    inputs.add(0, env.shaper, *env.step_shaper.latest[:2])
    first, second = (i for i, array in inputs.arrays.items() if array.ndim == 3)
    inputs.arrays |= {first: np.float32([[2], [0]]), second: np.float32([[7], [0]])}
    env.step(0)
    inputs.add(1, env.shaper, *env.step_shaper.latest[:2])
    assert inputs.score(env.shaper, np.arange(2), np.zeros(2, int)).tolist() == [5, 2]
