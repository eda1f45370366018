import numpy as np
import pytest
from minigrid.core.actions import Actions

from envs import field_tasks


def test_only_the_remote_changes_the_tv_and_a_seed_repeats_it():
    def screens():
        env = field_tasks.minigrid_with_tv("MiniGrid-MultiRoom-N6-v0")
        seen = [env.reset(seed=0)[0]] + [env.step(action)[0] for action in Actions]
        assert all(obs in env.observation_space for obs in seen)
        return np.array([obs["tv"] for obs in seen])

    changes = np.diff(screens(), axis=0).all(axis=1)
    assert changes.tolist() == [action == Actions.done for action in Actions]
    np.testing.assert_array_equal(screens(), screens())


@pytest.mark.parametrize(("position", "succeeds"), [(-0.5, False), (0.449, True)])
def test_success_is_a_positive_reward(position, succeeds):
    env = field_tasks.with_success("MountainCarContinuous-v0")
    env.reset(seed=0)
    env.unwrapped.state = np.array([position, 0.05])
    assert env.step(np.ones(1, np.float32))[-1]["is_success"] == succeeds


def test_the_maze_runs_from_corner_to_corner():
    env = field_tasks.point_maze("Large")
    for seed in range(3):
        obs, _ = env.reset(seed=seed)
        np.testing.assert_allclose(obs["achieved_goal"], [-4.5, 3], atol=0.26)
        np.testing.assert_allclose(obs["desired_goal"], [4.5, -3], atol=0.26)


def test_freeway_ends_with_the_first_crossing():
    env, terminated, truncated = field_tasks.atari("Freeway"), False, False
    obs, _ = env.reset(seed=0)
    while not (terminated or truncated):
        obs, reward, terminated, truncated, info = env.step(1)  # up
    assert (obs.shape, reward, terminated, info["is_success"]) == ((4, 42, 40), 1, True, True)
