import gymnasium as gym
import numpy as np
import pytest

import shaping
from shaping.storage import recorded_steps
from shaping.utils.spaces import default_encoding
from tests.toys import Script, demonstrated


def bound(env, path, **settings):
    method = shaping.make("gail", demonstrations=path, hidden=(), **settings)
    return method.bind(shaping.Spec(env.observation_space, env.action_space, 1, gamma=0.9))


def test_steps_are_read_with_their_successors_and_their_endings(tmp_path):
    env = Script(([1, 2, 3], "terminated"), ([7, 8], "truncated"))
    steps = bound(env, demonstrated(env, tmp_path / "a", lambda obs: 1, 2)).recorded.steps
    assert np.c_[steps.obs, steps.next_obs].tolist() == [[1, 2], [2, 3], [7, 8]]
    assert (steps.terminated.tolist(), steps.later.tolist()) == ([False, True, False], [1, 0, 0])


def test_a_large_dataset_is_sampled_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(recorded_steps, "MOST_STEPS", 200)
    monkeypatch.setattr(recorded_steps, "MOST_EPISODES", 50)
    env = Script((range(21), "terminated"))
    steps = bound(env, demonstrated(env, tmp_path / "a", lambda obs: 1, 100)).recorded.steps
    assert len(steps) == 200
    assert np.array_equal(steps.next_obs, steps.obs + 1)
    assert np.bincount(steps.obs[:, 0].astype(int)) == pytest.approx([10] * 20, abs=6)


@pytest.mark.parametrize(
    ("task", "action", "message"),
    [
        ("MountainCar-v0", 1.0, r"have the actions Box.* has Discrete\(3\).* actions=false"),
        ("MountainCarContinuous-v0", 0.0, "Every action .* is zero.* actions=false"),
        ("MountainCarContinuous-v0", np.nan, "Episode 0 .* NaN .* actions=false"),
    ],
)
def test_unusable_actions_are_refused_unless_they_are_left_out(task, action, message, tmp_path):
    recorded = gym.make("MountainCarContinuous-v0", max_episode_steps=3)
    recorded = gym.wrappers.TransformAction(recorded, np.nan_to_num, None)
    path = demonstrated(recorded, tmp_path / "a", lambda obs: np.float32([action]))
    with pytest.raises(shaping.ShapingError, match=message):
        bound(gym.make(task), path)
    assert len(bound(gym.make(task), path, actions=False).recorded.steps) == 9


def test_a_task_of_the_same_shapes_is_told_by_its_bounds(tmp_path):
    car = gym.make("MountainCar-v0", max_episode_steps=3)
    path = demonstrated(car, tmp_path / "a", lambda obs: 1)
    with pytest.raises(shaping.ShapingError, match="Record them on this task"):
        bound(gym.wrappers.RescaleObservation(car, np.float32(-1), np.float32(1)), path)


def test_other_observations_and_damaged_datasets_are_refused(tmp_path):
    env = Script(([1, 2], "terminated"))
    path = demonstrated(env, tmp_path / "a", lambda obs: 1)
    with pytest.raises(shaping.ShapingError, match=r"observations Box.*\(1,\).* has Box.*\(4,\)"):
        bound(gym.make("CartPole-v1"), path)
    with pytest.raises(shaping.ShapingError, match=r"Episode 0 .* outside Discrete\(2\)"):
        bound(env, demonstrated(env, tmp_path / "c", lambda obs: 2))
    file = path / "data" / "main_data.hdf5"
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(shaping.ShapingError, match=r"Cannot read the dataset .* collect it again"):
        bound(env, path)
    with pytest.raises(shaping.ShapingError, match="has no episodes"):
        bound(env, demonstrated(env, tmp_path / "b", None, 0))
    with pytest.raises(shaping.ShapingError, match="demonstrations"):
        shaping.wrap(env, shaping.make("gail", demonstrations=None))


def test_whole_episodes_are_kept_whole_when_not_all_of_them_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(recorded_steps, "MOST_BYTES_OF_EPISODES", 9 * 50)
    env = Script((range(6), "truncated"), reward=2.0)
    path, space = demonstrated(env, tmp_path / "a", lambda obs: 1, 30), env.observation_space
    with pytest.warns(UserWarning, match="only one episode in 3"):
        read = recorded_steps.RecordedSteps.episodes(
            path, space, default_encoding(space), env.action_space
        )
    assert read.steps.obs[:, 0].tolist() == [0, 1, 2, 3, 4] * 10
    assert read.steps.reward.tolist() == [2] * 50
    assert read.steps.ahead(np.array([0, 3, 5]), 2).tolist() == [2, 4, 7]
