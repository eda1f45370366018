import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from shaping.nn.encoders import Encoder
from shaping.nn.wide_numbers import Origin, WidePart, remainder
from shaping.utils.moments import Moments
from tests.toys import play_episode, raw


class Showing(gym.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, observations):
        self.observation_space, self.observations = space, observations

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observations[0], {}

    def step(self, action):
        self.t += 1
        return self.observations[self.t], 0.0, False, self.t + 1 == len(self.observations), {}


def any_of(dtype):
    limits = (
        (-np.inf, np.inf) if dtype is np.float64 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return spaces.Box(*limits, (1,), dtype)


@pytest.mark.parametrize(
    ("dtype", "start"),
    [
        (np.float64, 1e9 + 0.25),
        (np.float64, -1e15),
        (np.int32, 10**9),
        (np.int64, 2**31 - 2),
        (np.int64, -(2**62) - 1),
        (np.int64, 2**63 - 9),
        (np.uint64, 2**64 - 2**32 - 2),
    ],
)
def test_distances_from_the_first_observation_are_exact(dtype, start):
    moves = [0, 1, 3, -7] + [-(2**41)] * (dtype is not np.int32)
    obs = np.array([[start + move] for move in moves], dtype)

    @jax.jit
    def measured(obs, lost):
        everyone, moments = np.ones(len(obs), bool), Moments.create((1,))
        origin, _ = Origin.create(any_of(dtype)).fixed_at(
            obs, lost, jax.numpy.array(everyone), moments
        )
        return origin.measure(obs, lost)

    assert measured(obs, remainder(obs)).ravel().tolist() == moves


@pytest.mark.parametrize(
    ("name", "settings"), [("ride", {}), ("e3b", {}), ("rnd", {"encoder": lambda obs: obs["x"]})]
)
def test_a_bonus_pays_alike_wherever_the_walk_lies(name, settings):
    def paid(start):
        walk = [{"x": np.array([start + x]), "lamp": 0} for x in (0.0, 1, 2, 2, 5, 1, 0, 3)]
        space = spaces.Dict(x=any_of(np.float64), lamp=spaces.Discrete(1))
        return play_episode(shaping.wrap(Showing(space, walk), shaper, update_every=4))

    shaper = raw(name, hidden=(8,), dimension=4, **settings)
    near = paid(0)
    assert len(set(near)) > 4
    assert paid(1e12) == pytest.approx(near)


def test_narrow_spaces_need_no_feature():
    narrow = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(0, 9, (2,), np.int64), spaces.Discrete(3)
    assert not jax.tree.leaves(WidePart.all_of(spaces.Tuple(narrow)))


def test_symbols_may_start_anywhere():
    encoder = Encoder(spaces.Discrete(3, start=2**40 + 2**31 - 1))
    hot = jax.jit(encoder.apply)({}, encoder.space.start + np.arange(3))
    assert hot.tolist() == np.eye(3).tolist()
