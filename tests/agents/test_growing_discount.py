import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

import shaping
from agents.jax_ppo import heads
from agents.jax_ppo.settings import PPOSettings
from experiments import api
from shaping.core.discounting import grown
from shaping.core.traits import Head
from shaping.sb3 import GrowingDiscount


def test_the_discount_follows_its_formula_and_never_falls():
    assert grown(0.9, 0.99, 0.03) == pytest.approx(0.95)
    for final in (0.9, 0.99, 0.999, 1):
        each = [grown(0.9, final, progress) for progress in np.linspace(0, 1.5, 100)]
        assert (each[0], each[-1], each) == (0.9, final, sorted(each))


def test_only_heads_like_the_tasks_follow_it():
    own = {"a": Head(0.99, True), "b": Head(0.99, False), "c": Head(0.5, True)}
    settings = PPOSettings(heads=own, task_critic=True)
    assert np.asarray(heads.discounts(settings, 0.9)) == pytest.approx([0.9, 0.9, 0.99, 0.5, 0.9])


@shaping.traceable
def one(obs):
    return 1.0


@pytest.mark.parametrize(
    "agent",
    [
        {"agent": {"num_envs": 2, "minibatch_size": 128}},
        {"agent": {"num_envs": 2, "minibatch_size": 128}, "compiled": False},
        {"agent": {"name": "sb3_ppo", "num_envs": 2, "n_epochs": 1}},
        {"agent": {"name": "sb3_dqn", "train_freq": 256}},
    ],
)
def test_the_potential_has_the_agents_discount_in_every_rollout(agent, tmp_path):
    """A constant potential of 1 pays gamma - 1 in a task that never terminates."""
    common = {"shaping": {"name": "potential", "phi": one}, "eval_episodes": 1, "out": tmp_path}
    api.train("MountainCar-v0", steps=1024, **common, **agent, **{"agent.initial_gamma": 0.5})
    log = api.train(resume=tmp_path, steps=1536).metrics
    expected = [grown(0.5, 0.99, before / 1024) for before in [0, *log["step"][:-1]]]
    assert log["gamma"].tolist() == pytest.approx(expected)
    assert log["reward/potential"].tolist() == pytest.approx(log["gamma"] - 1, abs=1e-5)


def test_our_ppo_learns_with_the_grown_discount(tmp_path):
    def first_loss(name, **agent):
        run = api.train("CartPole", steps=1, eval_episodes=1, agent=agent, out=tmp_path / name)
        return run.metrics["ppo/policy_loss"][0]

    growing = first_loss("a", initial_gamma=0.5)
    assert growing == pytest.approx(first_loss("b", gamma=0.5), rel=1e-3)
    assert growing != pytest.approx(first_loss("c"), rel=1e-2)


def test_the_callback_moves_a_model_its_buffer_and_its_shaping_together():
    def shaped():
        return shaping.wrap(gym.make("MountainCar-v0"), shaping.Potential(one), gamma=0.99)

    model = PPO("MlpPolicy", shaped(), n_steps=64, n_epochs=1).learn(128, GrowingDiscount(640, 0.5))
    assert model.gamma == model.rollout_buffer.gamma == grown(0.5, 0.99, 0.1)
    assert model.rollout_buffer.rewards == pytest.approx(model.gamma - 2)
    model = DQN("MlpPolicy", shaped(), buffer_size=100).learn(40, GrowingDiscount(400, 0.5))
    sample = model.replay_buffer.sample(50)  # most of these steps were stored at a lower discount
    assert sample.discounts.numpy() == pytest.approx(model.gamma)
    assert sample.rewards.numpy() == pytest.approx(model.gamma - 2)


def test_a_model_that_was_saved_on_the_way_goes_on_with_the_same_script(tmp_path):
    def shaped():
        return shaping.wrap(gym.make("MountainCar-v0"), shaping.Potential(one), gamma=0.99)

    model = PPO("MlpPolicy", shaped(), n_steps=64, n_epochs=1)
    model.learn(64, GrowingDiscount(64)).save(tmp_path / "a")
    model = PPO.load(tmp_path / "a", shaped())
    assert model.gamma == 0.9
    model.learn(64, GrowingDiscount(64), reset_num_timesteps=False)
    assert model.rollout_buffer.rewards == pytest.approx(0.99 - 2)


@pytest.mark.parametrize(
    ("env", "method", "agent", "message"),
    [
        ("FourRooms", "exprd", {"initial_gamma": 0.5}, "made for one discount"),
        ("CartPole", "barfi", {"initial_gamma": 0.5}, "learns its discount"),
        ("CartPole", "none", {"initial_gamma": 0.999}, "would fall"),
        ("CartPole", "none", {"gamma_steps": 10}, "initial_gamma too"),
    ],
)
def test_what_cannot_grow_is_refused(env, method, agent, message, tmp_path):
    with pytest.raises(shaping.ShapingError, match=message):
        api.train(env, method, agent=agent, steps=1, out=tmp_path / "a")
    assert not (tmp_path / "a").exists()
