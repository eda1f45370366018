import functools
import gc
import itertools

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.iteration import learn_from_rollout
from agents.jax_ppo.model import compiled
from agents.jax_ppo.settings import PPOSettings
from shaping.utils.spaces import default_encoding
from tests.toys import JaxScript, Script, play_episode, raw, sampled, wrappable
from tests.toys import every_method as shaper

EPISODES = (((1, 2, 2, 4), "terminated"), ((3, 1, 5), "truncated"), ((2, 1, 1, 3), "both"))
STEPS = 16  # twice through


@pytest.fixture(autouse=True)
def _one_action(monkeypatch):
    """Whoever plays, the trajectory is then the same, for methods that read actions too."""
    for script in (Script, JaxScript):
        monkeypatch.setattr(script, "action_space", gym.spaces.Discrete(1))


make_env = functools.partial(Script, *EPISODES, reward=0.25)


@functools.cache
def through_single(name):
    env = shaping.wrap(make_env(), shaper(name), update_every=1)
    return [reward for _ in range(6) for reward in play_episode(env)]


def copying():
    return gym.wrappers.TransformObservation(make_env(), np.copy, None)


def through_vector(base, name, mode):
    env = shaping.wrap(base, shaper(name), update_every=1)
    env.reset()
    rewards, done = [], False
    while len(rewards) < STEPS:
        _, reward, terminated, truncated, _ = env.step(np.array([0]))
        if done and mode == "NextStep":
            assert reward == 0
        else:
            rewards.append(reward[0])
        done = terminated[0] or truncated[0]
        if done and mode == "Disabled":
            env.reset(options={"reset_mask": np.array([True])})
    env.close()
    return rewards


@pytest.mark.parametrize("name", sampled(wrappable()))
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_every_autoreset_mode_pays_what_a_single_environment_does(name, mode):
    synchronous = gym.vector.SyncVectorEnv([make_env], autoreset_mode=mode)
    gym.vector.SyncVectorEnv([make_env])  # changes the metadata that the two share
    for base in synchronous, gym.vector.AsyncVectorEnv([copying], autoreset_mode=mode):
        assert through_vector(base, name, mode) == pytest.approx(through_single(name), abs=1e-6)


@pytest.mark.parametrize("name", sampled(wrappable()))
@pytest.mark.filterwarnings("ignore:.*fork")
def test_each_vec_env_pays_what_a_single_environment_does(name):
    for base in DummyVecEnv([make_env]), SubprocVecEnv([copying], "fork"):
        env = shaping.wrap(base, shaper(name), update_every=1)
        env.reset()
        rewards = [env.step(np.array([0]))[1][0] for _ in range(STEPS)]
        env.close()
        assert rewards == pytest.approx(through_single(name), abs=1e-6)


def skip_the_policy(model, shaper, learner, state, batch):
    return learner, state, {"ppo/policy_loss": 0, "ppo/value_loss": 0}


@pytest.mark.parametrize("name", sampled(wrappable()))
def test_ppo_is_paid_what_a_vector_wrapper_pays(name):
    def factory():
        turns = itertools.cycle([2, 0, 1])  # PPO makes one environment first, to see its spaces

        def make():
            turn = next(turns)
            script = Script(*EPISODES[turn:], *EPISODES[:turn], reward=0.25)
            return script

        return make

    settings = PPOSettings(num_envs=3, rollout_steps=4, minibatch_size=12, epochs=1, hidden=())
    agent = HostPPO(settings, EnvFactory(factory(), default_encoding), shaper(name))
    program, learned_from = compiled(learn_from_rollout, agent._model, skip_the_policy), []

    def spy(*arguments):
        result = program(*arguments)
        learned_from.append(sum(result[2].values()))
        return result

    agent._learn = spy
    for _ in range(STEPS // 4):
        agent.iterate(100)
    agent.close()

    make = factory()
    make()
    base = gym.vector.SyncVectorEnv([make] * 3, autoreset_mode="SameStep")
    env = shaping.wrap(base, shaper(name), update_every=4)
    env.reset()
    paid = [env.step(np.zeros(3, int))[1] for _ in range(STEPS)]
    np.testing.assert_allclose(np.concatenate(learned_from), paid, atol=1e-6)
    assert (np.ptp(paid) > 0) == (name != "none")


class EitherEnding(JaxScript):
    """Its kind of ending is a number, so that one compiled program serves both."""

    cut: bool = False

    def step(self, key, t, action):
        t, reward, last, _ = super().step(key, t, action)
        return t, reward, last & ~self.cut, last & self.cut


@pytest.mark.parametrize(
    "name",
    sampled(n for n in wrappable() if n not in ("episode_judge", "progress_counts", "card")),
)
@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_compiled_ppo_is_paid_what_a_vector_wrapper_pays(name, ending):
    size = 1 if name == "revd" else 2  # which pays nothing if each step has a twin
    settings = PPOSettings(num_envs=size, rollout_steps=4, minibatch_size=4, epochs=1, hidden=())
    script, learned_from = EitherEnding((2, 1, 1, 4), "terminated", 0.25, ending == "truncated"), []
    agent = CompiledPPO(settings, script, default_encoding(script.observation_space), shaper(name))
    program = agent._iterate

    def spy(*arguments):
        result = program(*arguments)
        learned_from.append(sum(result[2].values()))
        return result

    agent._iterate = spy
    agent.prepare()
    for _ in range(STEPS // 4):
        agent.iterate(100)
    agent.close()

    make = functools.partial(Script, (script.states, ending), reward=0.25)
    base = gym.vector.SyncVectorEnv([make] * size, autoreset_mode="SameStep")
    env = shaping.wrap(base, shaper(name), update_every=4)
    env.reset()
    paid = [env.step(np.zeros(size, int))[1] for _ in range(STEPS)]
    np.testing.assert_allclose(np.concatenate(learned_from), paid, atol=1e-6)
    assert (np.ptp(paid) > 0) == (name != "none")


@pytest.mark.parametrize("name", sorted({*shaping.available()} - {*wrappable()}))
def test_every_other_method_is_refused_by_every_wrapper(name):
    for base in make_env(), gym.vector.SyncVectorEnv([make_env]), DummyVecEnv([make_env]):
        with pytest.raises(
            shaping.ShapingError, match=r"agent's critic|load_reward|its task makes|without goals"
        ):
            shaping.wrap(base, shaper(name))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_refused_wrapper_goes_quietly_and_leaves_its_environment_open():
    base = gym.vector.SyncVectorEnv([make_env])
    with pytest.raises(shaping.ShapingError):
        shaping.wrap(base, "lirpg")
    gc.collect()
    assert not base.closed


def test_environments_that_end_at_different_times_do_not_mix():
    factories = [functools.partial(Script, episode) for episode in EPISODES]
    base = gym.vector.SyncVectorEnv(factories)
    env = shaping.wrap(base, shaping.Potential(lambda obs: obs[0], gamma=1.0))
    env.reset()
    rewards = np.array([env.step(np.zeros(3, int))[1] for _ in range(5)])
    assert rewards.T.tolist() == [[1, 0, -2, 0, 1], [-2, 4, 0, -2, 4], [-1, 0, -1, 0, -1]]


def test_vector_info_splits_into_floats():
    env = shaping.wrap(gym.make_vec("CartPole-v1", 2), raw("first_visit", weight=0.005))
    env = gym.wrappers.vector.DictInfoToList(env)
    env.reset(seed=0)
    info = env.step(np.zeros(2, int))[-1][1]
    assert info == {"task_reward": 1.0, "shaping": {"first_visit": pytest.approx(0.005)}}


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Blackjack-v1", "MiniGrid-Empty-5x5-v0"])
def test_wrapping_changes_only_the_reward(env_id):
    plain, shaped = gym.make(env_id), shaping.wrap(gym.make(env_id), raw("count"))
    np.testing.assert_equal(shaped.reset(seed=1)[0], plain.reset(seed=1)[0])
    action = plain.action_space.sample()
    ours, theirs = shaped.step(action), plain.step(action)
    np.testing.assert_equal(ours[0], theirs[0])
    assert ours[1] == pytest.approx(theirs[1] + ours[-1]["shaping"]["count"])
    assert ours[-1]["shaping"]["count"] > 0


def test_misuse_is_named():
    started = make_env()
    started.reset()
    with pytest.raises(shaping.ShapingError, match=r"Call reset\(\)"):
        shaping.wrap(started, "count").step(0)
    with pytest.raises(shaping.ShapingError, match="shaped already"):
        shaping.wrap(gym.wrappers.TimeLimit(shaping.wrap(make_env(), "none"), 5), "none")
    with pytest.raises(shaping.ShapingError, match="Put Autoreset outside"):
        shaping.wrap(gym.wrappers.Autoreset(make_env()), "none")
    with pytest.raises(shaping.ShapingError, match="no shaper"):
        shaping.wrap(make_env(), abs)
    with pytest.raises(shaping.ShapingError, match=r"gymnasium\.make"):
        shaping.wrap("CartPole-v1", "count")
    env = make_env()
    env.observation_space = gym.spaces.Sequence(gym.spaces.Discrete(2))
    with pytest.raises(shaping.ShapingError, match="Sequence"):
        shaping.wrap(env, "rnd")
