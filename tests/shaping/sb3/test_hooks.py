"""What holds for a model with no callback of ours."""

import base64
import json
import math
import pickletools
import subprocess
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import shaping
from shaping.sb3 import ShapingCallback
from tests.toys import Script, first_entry, raw


def hop():
    return Script(([0, 1], "truncated"), reward=1.0)


def counted(vectorized=True):
    return shaping.wrap(DummyVecEnv([hop]) if vectorized else hop(), raw("count", capacity=64))


def trained(env, callback=None, **settings):
    model = A2C("MlpPolicy", env, n_steps=4, policy_kwargs={"net_arch": []}, **settings)
    model.set_logger(Logger(None, []))
    return model.learn(4, callback, log_interval=None)


def visits(env):
    """Make one more, and return how many there were before it."""
    env.reset()
    bonus = np.ravel(env.step(np.zeros(1, int))[1]).item() - 1
    return round(bonus**-2) - 1


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    trained(counted()).save(path := tmp_path_factory.mktemp("model") / "model.zip")
    return path


@pytest.mark.parametrize("vectorized", [True, False])
def test_a_loaded_model_brings_its_shaper(vectorized, tmp_path):
    trained(counted(vectorized)).save(tmp_path / "model")
    A2C.load(tmp_path / "model", env := counted(vectorized))
    assert visits(env) == 4


def test_wrapping_a_vec_env_is_enough_to_install_the_hooks():
    code = (
        "import sys, shaping; from stable_baselines3.common.env_util import make_vec_env; "
        "shaping.wrap(make_vec_env('CartPole-v1'), 'none'); assert 'shaping.sb3' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_it_waits_for_a_shaped_environment_and_follows_to_the_next(saved, tmp_path):
    A2C.load(saved, DummyVecEnv([hop])).save(tmp_path / "again")
    model = A2C.load(tmp_path / "again")
    for expected in 4, 5:
        model.set_env(env := counted())
        assert visits(env) == expected


def test_callbacks_save_it_too(tmp_path):
    best = EvalCallback(hop(), eval_freq=3, best_model_save_path=tmp_path, warn=False, verbose=0)
    trained(counted(), [CheckpointCallback(2, tmp_path), best])
    for name, expected in ("rl_model_2_steps", 2), ("best_model", 3):
        A2C.load(tmp_path / name, env := counted())
        assert visits(env) == expected


def test_a_chosen_or_a_more_experienced_shaper_stays(saved, tmp_path):
    counted().shaper.save(tmp_path / "blank")
    (chosen := counted()).shaper.load(tmp_path / "blank")
    experienced, fresh = counted(), counted()
    for _ in range(6):
        visits(experienced)
    A2C.load(saved, chosen)
    A2C.load(saved, experienced)
    A2C.load(saved, fresh, shaper_states=None)
    assert [visits(env) for env in (chosen, experienced, fresh)] == [0, 6, 0]


def test_another_method_is_said_to_start_afresh(saved):
    other = shaping.combine(a=raw("count", capacity=64), b=raw("count", capacity=64))
    with pytest.warns(UserWarning, match="starts afresh"):
        A2C.load(saved, shaping.wrap(hop(), other))


def test_the_file_opens_without_this_library(saved):
    stored = json.loads(zipfile.ZipFile(saved).read("data"))["shaper_states"][":serialized:"]
    names = {"GLOBAL", "STACK_GLOBAL"}  # by which a pickle imports
    assert not names & {op.name for op, *_ in pickletools.genops(base64.b64decode(stored))}


def test_a_potential_takes_the_models_discount_unless_it_states_another():
    def shaped(**options):
        return shaping.wrap(hop(), shaping.combine(a=shaping.Potential(first_entry)), **options)

    with pytest.warns(UserWarning, match="State it"):
        env = shaped()
    trained(env, gamma=0.5)
    env.reset()
    assert env.step(0)[1] == 1 + 0.5
    with pytest.raises(shaping.ShapingError, match=r"Pass gamma=0\.5"):
        trained(shaped(gamma=0.9), gamma=0.5)


def test_default_clipping_is_lifted_for_a_potential_alone():
    potential = shaping.wrap(DummyVecEnv([hop]), shaping.Potential(first_entry), gamma=0.99)
    for env, limit in (potential, math.inf), (counted(), 10):
        assert trained(VecNormalize(env)).env.clip_reward == limit


class Hurry(gym.Wrapper):
    """Takes two steps for one, drops their info, and ends the episode at 4."""

    def step(self, action):
        first = self.env.step(action)[1]
        obs, second, *_ = self.env.step(action)
        return obs, first + second, bool(obs[0] == 4), False, {}


def test_logged_returns_hold_every_step_inside_a_wrapper():
    base = Script((range(9), "truncated"), reward=1.0)
    trained(Hurry(shaping.wrap(base, raw("first_visit"))), callback := ShapingCallback())
    episode = {"length": 2, "task_return": 4, "shaped_return": 8, "stream/first_visit": 4}
    assert list(callback.episodes) == [episode] * 2
