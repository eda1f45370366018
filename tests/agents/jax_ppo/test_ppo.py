import contextlib
import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import advantages, shuffles
from shaping.utils.spaces import default_encoding
from tests.toys import Script

SMALL = {"num_envs": 8, "rollout_steps": 16, "minibatch_size": 64, "hidden": (16,)}


class CueTask(gym.Env):
    """Shows one of two cues, waits ``delay`` steps, and rewards the answer that goes with it."""

    def __init__(self, observation_space, cues, action_space, answers, delay=0):
        self.observation_space, self.action_space = observation_space, action_space
        self.cues, self.answers, self.delay = cues, answers, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which, self.t = self.np_random.integers(2), 0
        return self.cues[self.which], {}

    def step(self, action):
        assert action in self.action_space
        self.t += 1
        if self.t <= self.delay:
            return self.cues[-1], 0.0, False, False, {}
        tolerance = 2 if isinstance(self.action_space, spaces.Box) else 0
        right = np.allclose(action, self.answers[self.which], atol=tolerance)
        return self.cues[-1], float(right), True, False, {}


def train(make, rollouts, shaper="none", task_weight=1.0, **settings):
    shaper = shaping.make(shaper) if isinstance(shaper, str) else shaper
    settings = PPOSettings(**SMALL | {"learning_rate": 1e-2} | settings)
    agent = HostPPO(settings, EnvFactory(make, default_encoding), shaper, task_weight)
    with contextlib.closing(agent):
        history = [agent.iterate(rollouts * settings.batch_size)[0] for _ in range(rollouts)]
    return agent, history


def success(agent, make):
    policy, env, total = agent.policies()[0], make(), 0.0
    for seed in range(50):
        policy.reset()
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, done, *_ = env.step(policy.act(obs))
            total += reward
    return total / 50


def column(*values):
    return np.array(values)[:, None]


def test_advantages_match_the_worked_example_with_and_without_a_potential():
    reward, value, ends = column(0, 0, 1.0), column(0.5, 0.6, 0.7, 9), column(False, False, True)
    phi, bonus = column(1, 2, 4, 9), column(0.8, 1.6, -4)
    for r, v in [(reward, value), (reward + bonus, value - phi)]:
        result = advantages(r, v[:-1], v[1:], ends, ends & False, 0.9, 0.95)
        np.testing.assert_allclose(result[:, 0], [0.2849575, 0.2865, 0.3], atol=1e-5)


def test_truncation_bootstraps_but_ends_the_sum():
    cut = column(True, False)
    result = advantages(column(1.0, 100), column(0, 0), column(10, 0), cut & False, cut, 0.9, 1.0)
    assert result[:, 0].tolist() == [10, 100]


@pytest.mark.parametrize("size", [1, 7, 12, 2048])
def test_each_shuffle_is_a_permutation(size):
    orders = np.asarray(shuffles(jax.random.key(0), size, 3))
    assert np.sort(orders).tolist() == [list(range(size))] * 3


def test_shuffles_are_uniform_and_keep_no_neighbours_together():
    places = np.argsort(shuffles(jax.random.key(0), 256, 4000)) // 64  # the minibatch of each
    np.testing.assert_allclose((places == 0).mean(axis=0), 1 / 4, atol=0.03)
    together = (places[:, :1] == places[:, 1:]).mean(axis=0)
    np.testing.assert_allclose(together, 63 / 255, atol=0.03)


@pytest.mark.parametrize(("ending", "worth"), [("terminated", 1), ("truncated", 2), ("both", 1)])
def test_the_critic_bootstraps_from_the_true_last_observation(ending, worth):
    # State 0 pays 1 for ever, and state 5 nothing, but a time limit cuts each after one step.
    class Two(Script):
        def reset(self, **kwargs):
            obs, info = super().reset(**kwargs)
            self.reward = float(obs[0] == 0)
            return obs, info

    make = functools.partial(Two, ([0, 0], ending), ([5, 5], ending))
    agent, _ = train(make, 40, gamma=0.5)
    carry, obs = np.zeros((2, 2, 0)), np.array([[0.0], [5.0]])
    *_, value = agent._model.act(agent._runs.learner.weights, carry, obs, np.ones(2, bool), 0.0)
    np.testing.assert_allclose(value[:, 0], [worth, 0], atol=0.1)


def image(shape, where):
    pixels = np.zeros(shape, np.uint8)
    pixels[where] = 255
    return pixels


OBSERVATIONS = {
    "vector": (spaces.Box(0, 2000, (2,)), [[1000, 1], [1001, 1]]),
    "channels last": (
        spaces.Box(0, 255, (10, 10, 3), np.uint8),
        [image((10, 10, 3), np.s_[:5]), image((10, 10, 3), np.s_[5:])],
    ),
    "channels first": (
        spaces.Box(0, 255, (1, 36, 36), np.uint8),
        [image((1, 36, 36), np.s_[:, :9]), image((1, 36, 36), np.s_[:, -9:])],
    ),
    "grid": (spaces.MultiDiscrete(np.full((2, 2, 2), [3, 5])), np.eye(8, dtype=int)[:2]),
    "dict": (
        spaces.Dict(text=spaces.Text(5), inner=spaces.Tuple([spaces.Discrete(2, start=7)])),
        [{"text": "a", "inner": (7,)}, {"text": "b", "inner": (8,)}],
    ),
}
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=-1), [-1, 1]),
    "multi-discrete": (spaces.MultiDiscrete([2, 3]), [[0, 2], [1, 0]]),
    "box": (spaces.Box(10, 20, (1,)), [[10], [20]]),
}


@pytest.mark.integration
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_it_learns_from_each_kind_of_observation(kind):
    make = functools.partial(CueTask, *OBSERVATIONS[kind], spaces.Discrete(2), [0, 1])
    agent, _ = train(make, 15, learning_rate=1e-3 if "channels" in kind else 1e-2)
    assert success(agent, make) >= 0.9


def test_it_tells_apart_integers_that_differ_above_32_bits():
    board, cues = spaces.Box(0, 2**41, (1,), np.int64), [[0], [2**41]]
    make = functools.partial(CueTask, board, cues, spaces.Discrete(2), [0, 1])
    assert success(train(make, 15)[0], make) >= 0.9


@pytest.mark.parametrize("kind", ACTIONS)
def test_it_learns_each_kind_of_action(kind):
    make = functools.partial(CueTask, spaces.Discrete(2), [0, 1], *ACTIONS[kind])
    assert success(train(make, 30)[0], make) >= 0.9


@pytest.mark.integration
@pytest.mark.parametrize(("memory", "least", "most"), [(16, 0.9, 1.0), (0, 0.25, 0.75)])
def test_only_a_gru_remembers(memory, least, most):
    make = functools.partial(CueTask, spaces.Discrete(3), [0, 1, 2], spaces.Discrete(2), [0, 1], 2)
    agent, _ = train(make, 40, memory=memory, recurrence=8)
    assert least <= success(agent, make) <= most


def test_the_update_replays_the_gru_exactly_as_it_acted():
    make = functools.partial(Script, ([0, 1, 2, 3], "truncated"), ([4, 5, 6], "terminated"))
    agent, _ = train(make, 3, "count", memory=8, recurrence=4, anneal=False)
    experience = agent._collector.collect(agent._runs.learner.weights, jax.random.key(0), 0)[
        0
    ].experience
    _, policy, _ = agent._model.apply(
        agent._runs.learner.weights, experience.carry[0], experience.obs, experience.first
    )
    replayed = policy.log_prob(experience.action)
    np.testing.assert_allclose(replayed, experience.log_prob, atol=1e-6)


def test_with_no_reward_the_policy_stays_uniform():
    _, history = train(lambda: gym.make("CartPole-v1"), 10, task_weight=0.0)
    assert history[-1]["ppo/entropy"] == pytest.approx(np.log(2), abs=1e-2)


def test_workers_change_nothing_but_rounding():
    shaper = shaping.Potential(lambda obs: -abs(obs[2]))
    histories = [train(lambda: gym.make("CartPole-v1"), 3, shaper, workers=n)[1] for n in (0, 2)]
    for alone, split in zip(*histories, strict=True):
        assert split == pytest.approx(alone, rel=1e-3, abs=1e-5)
    assert histories[0][-1]["episodes"]


def test_a_workers_error_reaches_the_user():
    with pytest.raises(shaping.ShapingError, match="ZeroDivisionError"):
        train(lambda: gym.make("CartPole-v1"), 1, shaping.Potential(lambda obs: 1 // 0), workers=1)


def test_a_loss_that_is_not_finite_stops_the_run():
    make = functools.partial(Script, ([1, 2, 3], "truncated"), reward=1.0)
    with pytest.raises(shaping.ShapingError, match=r"loss is (nan|inf) at step 128"):
        train(make, 1, learning_rate=1e38)


def test_with_overlap_a_rollout_comes_from_the_policy_before_the_last_update():
    cues = [np.zeros(1, np.float32), np.ones(1, np.float32)]
    make = functools.partial(CueTask, spaces.Box(0, 1, (1,)), cues, spaces.Discrete(2), [1, 0])
    agent, overlapped = train(make, 16, overlap=True)
    in_turn, untrained = train(make, 2)[1], train(make, 2, learning_rate=1e-12)[1]
    assert overlapped[0] == in_turn[0]
    returns = [history[1]["episode/task_return"] for history in (overlapped, untrained, in_turn)]
    assert returns[0] == returns[1] != returns[2]
    assert success(agent, make) > 0.9
