import pickle

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

import shaping
from shaping.sb3 import recompute_in_replay
from tests.toys import Script, mentions_goal, raw


def script(as_dict=False):
    env = Script(([1, 2, 3, 4, 5], "terminated"), ([6, 7, 8], "truncated"), reward=1.0)
    space = gym.spaces.Dict(x=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda x: {"x": x}, space) if as_dict else env


def first(obs):
    return (obs["x"] if isinstance(obs, dict) else obs)[..., 0]


def filled(env, steps=12, n_steps=None, **settings):
    policy = (
        "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    )
    model = DQN(
        policy, env, gamma=0.5, train_freq=1, learning_starts=999, **{"buffer_size": 99} | settings
    )
    model.set_logger(Logger(None, []))
    recompute_in_replay(model, n_steps)
    return model.learn(steps)


def sampled(model):
    """Return each state's reward, next state, whether that is terminal, and its discount."""
    batch = model.replay_buffer.sample(200, model.get_vec_normalize_env())
    parts = (
        batch.rewards[:, 0],
        first(batch.next_observations),
        batch.dones[:, 0],
        batch.discounts[:, 0],
    )
    rows = zip(first(batch.observations).tolist(), *(part.tolist() for part in parts), strict=True)
    found = {}
    for state, *rest in rows:
        assert found.setdefault(state, rest) == rest
    return found


@pytest.mark.parametrize("as_dict", [False, True])
def test_n_step_returns_stop_at_either_ending(as_dict):
    env = shaping.wrap(
        make_vec_env(lambda: script(as_dict), 2), shaping.Potential(first), gamma=0.5
    )
    # The potential telescopes: the task's return, less phi here, plus phi there if it goes on.
    assert sampled(filled(env, n_steps=3)) == {
        1: [1.75 - 1 + 4 / 8, 4, 0, 1 / 8],
        2: [1.75 - 2, 5, 1, 1 / 8],
        3: [1.5 - 3, 5, 1, 1 / 4],
        4: [1 - 4, 5, 1, 1 / 2],
        6: [1.5 - 6 + 8 / 4, 8, 0, 1 / 4],
        7: [1 - 7 + 8 / 2, 8, 0, 1 / 2],
    }


def test_a_return_never_runs_from_the_newest_step_into_the_oldest():
    model = filled(shaping.wrap(script(), "none"), steps=8, n_steps=3, buffer_size=3)
    assert sampled(model) == {7: [1, 8, 0, 0.5], 1: [1.5, 3, 0, 0.25], 2: [1, 3, 0, 0.5]}


def test_old_steps_get_the_present_labels_and_weight():
    oni = shaping.make("oni", goal="3", judge=mentions_goal, synchronous=True, weight=2)
    env = shaping.wrap(script(), oni, task_weight=0, update_every=6)
    model = filled(env, steps=6)  # nothing had a label when it was stored
    assert {s: row[0] for s, row in sampled(model).items() if row[0]} == {2: 2}
    env.shaper.method = env.shaper.method.replace(weight=5.0)
    assert sampled(model)[2][0] == 5
    stored = sum(array[0].nbytes for array in model.replay_buffer.inputs.arrays.values())
    assert stored == 256 + 8 + 4 + 1  # the caption, its key, its count and `valid`


def test_normalisation_applies_to_the_recomputed_reward():
    env = VecNormalize(shaping.wrap(make_vec_env(script), raw("first_visit")), norm_obs=False)
    model = filled(env)
    assert sampled(model)[1][0] == pytest.approx(env.normalize_reward(np.array(2.0)))


def test_a_saved_buffer_works_once_it_is_connected_again(tmp_path):
    model = filled(shaping.wrap(script(), shaping.Potential(first), gamma=0.5), n_steps=2)
    before = sampled(model)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    model = DQN.load(
        tmp_path / "model", shaping.wrap(script(), shaping.Potential(first), gamma=0.5)
    )
    model.load_replay_buffer(tmp_path / "buffer")
    with pytest.raises(shaping.ShapingError, match=r"recompute_in_replay\(model\) again"):
        sampled(model)
    recompute_in_replay(model)
    assert sampled(model) == before


@pytest.mark.parametrize(("as_dict", "steps"), [(False, 0), (False, 12), (True, 12)])
def test_a_pickled_buffer_names_no_class_of_ours(as_dict, steps):
    env = shaping.wrap(script(as_dict), shaping.Potential(first), gamma=0.5)
    model = filled(env, steps)
    before, data = steps and sampled(model), pickle.dumps(model.replay_buffer)
    assert b"shaping." not in data
    assert b"jax" not in data
    model.replay_buffer = pickle.loads(data)
    assert type(model.replay_buffer) is (DictReplayBuffer if as_dict else ReplayBuffer)
    recompute_in_replay(model)
    assert (steps and sampled(model)) == before
    assert model.learn(1, reset_num_timesteps=False).replay_buffer.size() == steps + 1


def test_captions_and_a_guards_record_are_saved_as_plain_data_too(tmp_path):
    oni = shaping.make("oni", goal="3", judge=mentions_goal, synchronous=True, clip={"steps": 8})
    model = filled(shaping.wrap(script(), oni, task_weight=0, update_every=6), steps=12)
    before = sampled(model)
    assert any(row[0] for row in before.values())
    for _ in range(2):  # a loaded buffer can be saved again
        model.save_replay_buffer(path := tmp_path / "buffer.pkl")
        assert b"shaping." not in path.read_bytes()
        model.load_replay_buffer(path)
        recompute_in_replay(model)
        assert sampled(model) == before


def test_a_new_environment_must_be_connected():
    model = filled(shaping.wrap(script(), "none"))
    model.set_env(shaping.wrap(script(), "first_visit"))
    with pytest.raises(shaping.ShapingError, match="After set_env"):
        model.learn(1)
    with pytest.raises(shaping.ShapingError, match="filled by none"):
        recompute_in_replay(model)


def test_what_cannot_be_recomputed_is_refused():
    with pytest.raises(shaping.ShapingError, match="Move it inside"):
        filled(gym.wrappers.ClipReward(shaping.wrap(script(), "first_visit"), 0, 1))
    with pytest.raises(shaping.ShapingError, match="Wrap the VecEnv"):
        filled(make_vec_env(lambda: shaping.wrap(script(), "first_visit"), 2))
    with pytest.raises(shaping.ShapingError, match="not shaped"):
        filled(script())
    with pytest.raises(shaping.ShapingError, match="on-policy"):
        recompute_in_replay(PPO("MlpPolicy", shaping.wrap(script(), "first_visit")))
