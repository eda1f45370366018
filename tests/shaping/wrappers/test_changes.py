"""A shaper that the user changes, stacks or saves while it is in use."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

import shaping
from tests.toys import Script, first_entry, play_episode, raw

WALK = ([0, 2, 4], "truncated")


def climbing():
    return shaping.wrap(Script(WALK), shaping.Potential(first_entry), gamma=0.5)


def test_an_assigned_method_pays_with_its_own_function_and_the_learners_discount():
    env = climbing()
    assert play_episode(env) == [1, 0]
    env.shaper.method = env.shaper.method.replace(phi=lambda obs: 10 * obs[0])
    assert play_episode(env) == [10, 0]
    env.shaper.method = shaping.Potential(first_entry, weight=2)
    assert play_episode(env) == [2, 0]


@pytest.mark.parametrize(
    ("other", "cause"),
    [(shaping.Potential(first_entry, gamma=0.9), "gamma=0.5"), (raw("count"), "another state")],
)
def test_one_that_does_not_fit_is_refused_and_the_old_one_stays(other, cause):
    env = climbing()
    env.shaper.method = other
    with pytest.raises(shaping.ShapingError, match=cause):
        env.reset()
    assert play_episode(env) == [1, 0]


def test_a_batch_of_shaped_environments_is_not_shaped_again():
    with pytest.raises(shaping.ShapingError, match="shaped already"):
        shaping.wrap(gym.vector.SyncVectorEnv([climbing]), "none")


def test_saving_makes_the_folder(tmp_path):
    climbing().shaper.save(tmp_path / "new" / "shaper.npz")
    climbing().shaper.load(tmp_path / "new" / "shaper.npz")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["shaper.npz"]


def test_a_last_observation_has_the_types_of_the_others():
    def motionless():  # it shows a list of doubles, where its space says float32
        return gym.wrappers.TransformObservation(Script(WALK), lambda _: [0.123456789], None)

    gymnasiums = gym.vector.SyncVectorEnv([motionless], autoreset_mode="SameStep")
    for base in gymnasiums, DummyVecEnv([motionless]):
        env = shaping.wrap(base, raw("first_visit", key=lambda obs: obs.sum()))
        env.reset()
        assert [env.step(np.zeros(1, int))[1].item() for _ in range(4)] == [0] * 4
