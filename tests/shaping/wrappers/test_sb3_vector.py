import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize, sync_envs_normalization

import shaping
from envs import catalog
from shaping.sb3 import ShapingCallback
from shaping.sb3.requirements import checked_requirements
from tests.toys import Script, every_method, sampled, wrappable

SPEED = shaping.Potential(lambda obs: abs(obs[1]), gamma=0.9)


def cart_poles():
    return make_vec_env("CartPole-v1", 2)


@pytest.mark.parametrize("name", sampled(wrappable()))
def test_its_checker_passes(name):
    check_env(shaping.wrap(Script(([1, 2, 3], "truncated")), every_method(name)), warn=False)


def test_an_order_that_would_lose_the_bonus_is_refused():
    with pytest.raises(shaping.ShapingError, match=r"VecNormalize\(shaping.wrap"):
        shaping.wrap(VecMonitor(VecNormalize(cart_poles())), "count")


def test_choosing_to_clip_a_potential_gets_a_warning():
    env = VecNormalize(shaping.wrap(cart_poles(), SPEED), clip_reward=5)
    model = PPO("MlpPolicy", env, gamma=0.9)
    with pytest.warns(UserWarning, match="clips rewards"):
        checked_requirements(model)


def test_shaping_twice_is_refused():
    for inner in (
        shaping.wrap(cart_poles(), "none"),
        make_vec_env(lambda: shaping.wrap(Script(), "none")),
    ):
        with pytest.raises(shaping.ShapingError, match="shaped already"):
            shaping.wrap(inner, "none")


def test_an_unshaped_twin_takes_the_normalisation():
    training = VecNormalize(shaping.wrap(cart_poles(), SPEED))
    evaluation = VecNormalize(shaping.wrap(cart_poles(), "none"), training=False, norm_reward=False)
    training.reset()
    sync_envs_normalization(training, evaluation)
    assert evaluation.obs_rms.count == training.obs_rms.count > 1


@pytest.mark.parametrize("make", [cart_poles, lambda: gym.make("CartPole-v1")])
@pytest.mark.parametrize(
    ("options", "gamma", "remedy"),
    [({}, 0.99, r"Pass gamma=0\.99"), ({"bootstraps": False}, 0.9, "Pass bootstraps=True")],
)
def test_the_callback_refuses_a_model_that_breaks_the_guarantee(make, options, gamma, remedy):
    model = PPO("MlpPolicy", shaping.wrap(make(), shaping.combine(a=SPEED), **options), gamma=gamma)
    with pytest.raises(shaping.ShapingError, match=remedy):
        model.learn(1, ShapingCallback())


def test_a_compiled_vec_env_equals_the_hosts_and_shapers_see_raw_observations():
    def play(compiled):
        envs = catalog.make_vec("MiniGrid-Empty-5x5-v0", 2, compiled, levels=3, max_steps=7)
        envs = VecMonitor(envs) if compiled else envs
        facing = shaping.Potential(lambda obs: obs["direction"], gamma=0.9)
        envs = shaping.wrap(
            envs,
            shaping.combine(
                facing=facing, new=shaping.make("first_visit", key="count_key", unit=1)
            ),
        )
        actions = [[a, 0] for a in (2, 2, 1, 2, 2, 0, 0, 2)]
        return [envs.reset(), *(envs.step(np.array(pair)) for pair in actions)]

    ours, real = play(True), play(False)
    np.testing.assert_equal(ours[0], real[0])
    for (obs, rewards, dones, infos), expected in zip(ours[1:], real[1:], strict=True):
        np.testing.assert_equal((obs, dones), (expected[0], expected[2]))
        np.testing.assert_allclose(rewards, expected[1], atol=1e-6)
        np.testing.assert_equal(
            *([i | {"task_reward": 0, "episode": 0} for i in x] for x in (infos, expected[3]))
        )
    assert ours[5][3][0]["is_success"]
    assert (ours[5][3][0]["TimeLimit.truncated"], ours[7][3][1]["TimeLimit.truncated"]) == (
        False,
        True,
    )
    assert ours[0].shape == (2, 200)
    assert ours[0].sum(axis=1).tolist() == [50, 50]  # one-hot cells, and the direction
