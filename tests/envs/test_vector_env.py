import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import shaping
from envs import catalog
from envs.adapters import factory
from experiments import api
from shaping.runtime.env_batch import GymnasiumBatch

SMALL = {"agent.num_envs": 4, "agent.rollout_steps": 16, "agent.minibatch_size": 64}


def cart_pole():
    return gym.make("CartPole-v1", max_episode_steps=12)


def cart_poles(num_envs, **options):
    return SyncVectorEnv([cart_pole] * num_envs, **options)


class OnlyTheRestarted(SyncVectorEnv):
    """Behaves as envpool does."""

    def __init__(self, num_envs, seed):
        super().__init__([cart_pole] * num_envs)
        self.first_seed = seed

    def reset(self, *, seed=None, options=None):
        mask = (options or {}).get("reset_mask", slice(None))
        return super().reset(seed=None if options else self.first_seed, options=options)[0][
            mask
        ], {}


class IgnoresTheMask(SyncVectorEnv):
    """It also writes every observation into the same array."""

    def __init__(self, num_envs):
        super().__init__([cart_pole] * num_envs, copy=False)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


def play(batch):
    history = [[obs.copy() for obs, _ in batch.reset([5, 6, 7])]]
    for actions in np.random.default_rng(0).random((60, 3)) < [0.1, 0.5, 0.9]:
        step = batch.step(actions.astype(int))
        history.append([[obs.copy() for obs, _ in step.successors], *map(list, step[1:])])
        history.append({i: obs.copy() for i, (obs, _) in batch.restart(step.ended).items()})
    return history


@pytest.mark.parametrize(
    "make", [cart_poles, lambda num_envs: cart_poles(num_envs, copy=False), OnlyTheRestarted]
)
def test_a_vector_environment_plays_the_episodes_of_single_ones(make):
    played = play(factory.task("mine", make, {}).batch(3))
    np.testing.assert_equal(played, play(GymnasiumBatch(cart_pole, 3)))
    assert any(len(starts) == 1 for starts in played[2::2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda num_envs: gym.make_vec("CartPole-v1", num_envs), "ignores reset_mask"),
        (IgnoresTheMask, "ignores reset_mask"),
        (lambda num_envs: cart_poles(2), "of that size"),
        (lambda num_envs: shaping.wrap(cart_poles(num_envs), "count"), "plain task"),
        (lambda num_envs: cart_poles(num_envs, autoreset_mode=AutoresetMode.SAME_STEP), "default"),
    ],
)
def test_one_that_would_give_wrong_steps_is_refused(make, message):
    with pytest.raises(shaping.ShapingError, match=message):
        play(factory.task("mine", make, {}).batch(3))


def test_a_missing_value_is_not_taken_for_a_restart():
    def blind():
        return gym.wrappers.TransformObservation(cart_pole(), lambda obs: obs * np.nan, None)

    task = factory.task("mine", lambda num_envs: SyncVectorEnv([blind] * num_envs), {})
    np.testing.assert_equal(play(task.batch(3)), play(GymnasiumBatch(blind, 3)))


def test_ales_own_restarts_only_the_game_that_ended():
    task = catalog.find("ale_py:AtariVectorEnv", game="pong", max_num_frames_per_episode=200)
    batch = task.batch(2)
    batch.reset([0, 1])
    lengths, ended = np.zeros(2, int), []
    for _ in range(120):
        lengths += 1
        done = batch.step([0, 0]).ended
        ended += lengths[done].tolist()
        lengths[done] = 0
        assert all(obs.shape == (4, 84, 84) for obs, _ in batch.restart(done).values())
    assert len(ended) >= 4
    assert 40 <= min(ended) <= max(ended) <= 50


@pytest.mark.parametrize("agent", [SMALL, {"agent": "sb3_ppo", "agent.n_steps": 16}])
def test_a_run_trains_and_evaluates_on_one(agent, tmp_path):
    run = api.train(env=cart_poles, steps=128, eval_episodes=3, out=tmp_path / "a", **agent)
    assert 8 <= run.metrics["episode/length"].max() <= 12
    assert 8 <= run.summary["task_return"] <= 12
