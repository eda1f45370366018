import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.toys import Script, play_episode, raw

A, B, START = 1, 2, 9
WALK = ([START, A, A, B, A], "terminated")


def wrapped(name, *episodes, **settings):
    return shaping.wrap(Script(*episodes), raw(name, **settings))


def test_lifelong_counts_outlive_the_episode():
    env = wrapped("count", WALK)
    assert play_episode(env) == pytest.approx([1, 0.7071, 1, 0.5774], abs=1e-4)
    assert play_episode(env) == pytest.approx(np.array([4, 5, 2, 6]) ** -0.5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("episodic_count", [1, 0.7071, 1, 0.5774]), ("first_visit", [1, 0, 1, 0])],
)
def test_episodic_counts_start_afresh(name, expected):
    env = wrapped(name, WALK)
    for _ in range(2):
        assert play_episode(env) == pytest.approx(expected, abs=1e-4)


def test_the_first_observation_is_a_visit():
    assert play_episode(wrapped("first_visit", ([A, B, A], "truncated"))) == [1, 0]


def test_the_key_is_pluggable():
    env = wrapped("first_visit", ([0, 2, 1, 3], "truncated"), key=lambda obs: obs[0] % 2)
    assert play_episode(env) == [0, 1, 0]


@pytest.mark.parametrize("scratch", [[0], np.zeros(1)])
def test_a_key_function_may_overwrite_what_it_returns(scratch):
    def key(obs):
        scratch[0] = obs[0]
        return scratch

    base = gym.vector.SyncVectorEnv(
        [lambda i=i: Script(([START, i], "truncated")) for i in range(3)]
    )
    env = shaping.wrap(base, raw("count", key=key))
    env.reset()
    assert env.step(np.zeros(3, int))[1].tolist() == [1, 1, 1]


def test_resetting_one_environment_leaves_the_others_alone():
    long = ([START, A, A, A], "terminated")
    base = gym.vector.SyncVectorEnv([lambda: Script(long)] * 2, autoreset_mode="Disabled")
    env = shaping.wrap(base, raw("first_visit"))
    env.reset()
    env.step(np.zeros(2, int))
    env.reset(options={"reset_mask": np.array([True, False])})
    assert env.step(np.zeros(2, int))[1].tolist() == [1, 0]
