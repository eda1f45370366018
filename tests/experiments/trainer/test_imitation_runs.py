import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest

import shaping
from experiments import demonstrate, run
from experiments.runs import load_reward
from shaping.storage import demonstrations
from tests.experiments.run_files import SMALL, rows, summary
from tests.toys import Reach, demonstrated


def towards(obs):
    return (obs["desired_goal"] - obs["achieved_goal"]).clip(-2, 2).astype(np.float32)


def balance(obs):
    return int(obs @ [0.1, 0.3, 3, 1] > 0)


def test_continuous_actions_and_goals_are_recorded_without_the_failures(tmp_path):
    assert run.main(["env=tests.toys:Reach", *SMALL, "steps=32", f"out={tmp_path / 'run'}"]) == 0
    assert demonstrate.main([f"run={tmp_path / 'run'}", "episodes=3", f"out={tmp_path / 'a'}"]) == 0
    with demonstrations.opened(tmp_path / "a") as store:
        episodes = list(store.get_episodes(range(store.total_episodes)))
    assert [episode["rewards"][-1] for episode in episodes] == [0, 0, 0]
    for episode in episodes:
        moves = np.diff(episode["observations"]["achieved_goal"], axis=0)
        assert moves == pytest.approx(episode["actions"], abs=1e-6)


@pytest.mark.integration
@pytest.mark.parametrize("method", ["gail", "airl"])
def test_the_pole_is_balanced_from_demonstrations_that_the_run_then_keeps(method, tmp_path):
    path, out = demonstrated(gym.make("CartPole-v1"), tmp_path / "a", balance), tmp_path / "run"
    own = [f"shaping={method}", f"shaping.demonstrations={path}", "task_weight=0"]
    assert run.main(["env=CartPole", *own, "steps=8e4", "eval_episodes=10", f"out={out}"]) == 0
    shutil.rmtree(path)
    assert run.main([f"resume={out}", "steps=1e5"]) == 0
    assert summary(out)["task_return"] > 400

    def value(policy):
        env = shaping.wrap(gym.make("CartPole-v1"), load_reward(out), gamma=0.99)
        obs, rewards, over = env.reset(seed=0)[0], [], False
        while not over:
            obs, reward, *ends, _ = env.step(policy(obs))
            rewards, over = [*rewards, reward], any(ends)
        return 0.99 ** np.arange(len(rewards)) @ rewards

    assert value(balance) > value(lambda obs: 0)


@pytest.mark.integration
def test_goalgail_alone_teaches_an_agent_to_reach_goals(tmp_path):
    path = demonstrated(Reach(), tmp_path / "a", towards, 20)
    own = ["shaping=goalgail", f"shaping.demonstrations={path}", "task_weight=0"]
    agent = ["agent.rollout_steps=32", "agent.gamma=0.8", "agent.learning_rate=3e-3"]
    assert run.main(["env=tests.toys:Reach", *own, *agent, "steps=5e4", f"out={tmp_path}/b"]) == 0
    assert summary(tmp_path / "b")["success_rate"] > 0.3  # random play has under 0.1


@pytest.mark.integration
def test_a_fresh_agent_avoids_hazards_on_new_goals_with_the_reward_of_csirl(tmp_path):
    assert demonstrate.main(["env=Hazards", "episodes=200", f"out={tmp_path}/a"]) == 0
    own = ["shaping=csirl", f"shaping.demonstrations={tmp_path}/a", "eval_episodes=1"]
    assert run.main(["env=Hazards", *own, "steps=6e4", f"out={tmp_path}/b"]) == 0
    fresh = ["env=Hazards", "env.goals=[3,9]", f"shaping=run:{tmp_path}/b", "steps=6e4"]
    assert run.main([*fresh, f"out={tmp_path}/c"]) == 0
    # The one shortest path to either goal crosses a hazard.
    assert summary(tmp_path / "c")["eval_statistics"]["hazards"] < 0.3
    assert summary(tmp_path / "c")["success_rate"] > 0.9


def test_random_play_is_recorded_with_its_failures(tmp_path):
    settings = ["env=GoalMaze", "env.far=true", "env.max_episode_steps=9", "random=true"]
    assert demonstrate.main([*settings, "episodes=20", f"out={tmp_path}/a"]) == 0
    with demonstrations.opened(tmp_path / "a") as store:
        actions = np.array([episode["actions"] for episode in store.get_episodes(range(20))])
    assert actions.shape == (20, 9, 2)
    assert (np.diff(actions, axis=1) == 0).mean() == pytest.approx(0.8, abs=0.1)


def test_her_waits_for_the_end_of_a_first_episode_however_long(tmp_path):
    agent = ["agent=sb3_sac", "agent.her=true", "agent.learning_starts=0", "agent.hidden=[]"]
    agent += ["agent.train_freq=64", "agent.batch_size=4", "eval_episodes=1"]
    assert run.main(["env=GoalMaze", "env.far=true", *agent, "steps=1", f"out={tmp_path}/a"]) == 0
    assert "sb3/critic_loss" in rows(tmp_path / "a")[0]


def pump(obs):
    return 2 * int(obs[1] >= 0)


def test_a_function_of_the_users_can_be_the_expert(tmp_path):
    own = ["env=MountainCar-v0", f"expert={__name__}:pump", "episodes=2", f"out={tmp_path}/mine-v0"]
    assert demonstrate.main(own) == 0
    for episode in minari.MinariDataset(tmp_path / "mine-v0" / "data"):
        assert episode.actions.tolist() == [*map(pump, episode.observations[:-1])]
        assert episode.terminations[-1]
