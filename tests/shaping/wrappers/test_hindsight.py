"""Under HER, each sampled reward is what its own observations would have earned."""

import jax
import numpy as np
import pytest
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import shaping
from experiments.run import main
from experiments.runs import directories, load_policy
from tests.experiments.run_files import summary
from tests.toys import Reach

GAMMA = 0.9


def nearness(obs):
    return -abs(obs["achieved_goal"] - obs["desired_goal"])[..., 0]


def effort(step):
    return 0.5 * step.reward - step.action[0] ** 2


REWARD = shaping.combine(near=shaping.Potential(nearness), effort=effort)


def filled(env):
    settings = {"buffer_size": 99, "learning_starts": 99, "policy_kwargs": {"net_arch": []}}
    model = SAC(
        "MultiInputPolicy", env, gamma=GAMMA, replay_buffer_class=HerReplayBuffer, **settings
    )
    return model.learn(32)


def sampled(model, normalizer=None):
    batch = jax.tree.map(lambda x: x.numpy(), model.replay_buffer.sample(64, normalizer)[:5])
    obs, action, after, _, reward = batch
    if normalizer:
        obs, after = map(normalizer.unnormalize_obs, (obs, after))
        reward = normalizer.unnormalize_reward(reward)
    task = Reach().compute_reward(after["achieved_goal"], after["desired_goal"], {})
    assert 0.1 < (task == 0).mean() < 0.9
    return obs, 2 * action[:, 0], after, task, reward[:, 0]


def assert_as_from_scratch(model, normalizer=None):
    obs, action, after, task, reward = sampled(model, normalizer)
    expected = 3 * task + GAMMA * nearness(after) - nearness(obs) + 0.5 * task - action**2
    assert reward == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["single", "vector", "normalized"])
def test_a_relabelled_step_gets_the_shaping_of_its_new_goal(kind, tmp_path):
    def make():
        env = Reach() if kind == "single" else DummyVecEnv([Reach] * 2)
        return shaping.wrap(env, REWARD, gamma=GAMMA, task_weight=3)

    normalizer = VecNormalize(make(), clip_obs=1e9) if kind == "normalized" else None
    model = filled(normalizer or make())
    assert_as_from_scratch(model, normalizer)

    model.save_replay_buffer(tmp_path / "buffer")
    (other := filled(make())).load_replay_buffer(tmp_path / "buffer")
    assert_as_from_scratch(other.learn(16))


def test_a_count_keeps_its_value():
    visits = shaping.make("first_visit", weight=0.25, key=lambda obs: obs["achieved_goal"] > 0)
    *_, task, reward = sampled(filled(shaping.wrap(Reach(), visits)))
    assert set(reward - task) == {0, 0.25}


@pytest.mark.parametrize("bridges", [0, 3])
def test_a_learned_distance_is_to_the_new_goal(bridges):
    method = shaping.make("goal_distance", bridges=bridges, horizon=8, updates=4, batch_size=8)
    env = shaping.wrap(Reach(), method, gamma=GAMMA, update_every=12)
    obs, _, after, task, reward = sampled(filled(env))
    here, there = (env.shaper.method.potential(env.shaper.state.shared, x) for x in (obs, after))
    assert reward == pytest.approx(np.array(task + GAMMA * there - here), abs=1e-5)
    assert (there == 0).any()


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (shaping.Potential("near"), "Set phi to a function"),
        (shaping.guard(shaping.combine(effort=effort), clip=True), "Leave out that guard"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(reward, message):
    with pytest.raises(shaping.ShapingError, match=message):
        filled(shaping.wrap(Reach(), reward, gamma=GAMMA))


def test_no_other_caller_gets_rewards_without_their_shaping():
    with pytest.raises(shaping.ShapingError, match="would lose the shaping"):
        shaping.wrap(Reach(), REWARD, gamma=GAMMA).compute_reward(np.zeros(1), np.zeros(1), {})


@pytest.mark.integration
def test_the_runner_learns_with_her_across_a_resume(tmp_path, capsys):
    run = [f"env={__name__}:Reach", "shaping=potential", f"shaping.phi={__name__}:nearness"]
    agent = {"her": True, "hidden": [32, 32], "learning_rate": 0.01, "learning_starts": 100}
    run += ["agent=sb3_sac", *(f"agent.{key}={value}" for key, value in agent.items())]
    assert main([*run, "agent.batch_size=64", "steps=512", f"out={tmp_path}"]) == 0
    assert main([f"resume={tmp_path}", "steps=1536"]) == 0
    assert summary(tmp_path)["success_rate"] > 0.8
    replay = directories.RunDirectory(tmp_path).latest_checkpoint().under("replay")
    assert replay["ep_length"].ravel().tolist() == [8] * 1536
    assert load_policy(tmp_path).act(Reach().reset(seed=0)[0]).shape == (1,)
    assert main(["env=Pendulum-v1", "agent=sb3_sac", "agent.her=true"]) == 1
    assert "HER needs a task with compute_reward" in capsys.readouterr().err
