import gymnasium as gym
import numpy as np
import pytest
import yaml

from experiments.run import main
from experiments.runs import load_policy, load_value
from experiments.runs.directories import RunDirectory
from experiments.trainer import playback
from tests.experiments.run_files import SMALL, interrupted, rows, summary
from tests.toys import sampled

CORRIDOR = ["env=tests.toys:Corridor-v0", "eval_episodes=10", "agent.hidden=[16]"]
PENDULUM = ["env=Pendulum-v1", "env.max_episode_steps=20", "eval_episodes=2", "agent.hidden=[8]"]
PPO = ["agent.num_envs=4", "agent.n_steps=128", "agent.batch_size=128", "agent.n_epochs=2"]
REPLAY = ["agent.num_envs=8", "agent.batch_size=16", "agent.buffer_size=800", "agent.n_steps=2"]
AGENTS = {
    "sb3_ppo": [*CORRIDOR, *PPO],
    "sb3_a2c": [*CORRIDOR, "agent.n_steps=4"],
    "sb3_dqn": [*CORRIDOR, *REPLAY],
    "sb3_sac": [*PENDULUM, *REPLAY],
    "sb3_td3": [*PENDULUM, *REPLAY],
    "sb3_recurrent_ppo": [*CORRIDOR, *PPO[:-1], "agent.n_epochs=1"],
    "sb3_maskable_ppo": [*CORRIDOR, *PPO],
}


def arrays(path):
    return RunDirectory(path).latest_checkpoint().arrays


@pytest.mark.parametrize("agent", sampled(AGENTS, quick=["sb3_ppo", "sb3_dqn", "sb3_sac"]))
def test_each_agent_trains_resumes_and_loads(agent, tmp_path):
    arguments = [f"agent={agent}", *AGENTS[agent], "shaping=first_visit", "shaping.weight=100"]
    assert main([*arguments, "steps=512", f"out={tmp_path}"]) == 0
    saved, first = arrays(tmp_path), summary(tmp_path)
    assert first["task_return"] <= 1 < float(rows(tmp_path)[0]["reward/first_visit"])
    assert float(rows(tmp_path)[0]["episode/task_return"]) <= 1

    assert main([f"resume={tmp_path}"]) == 0  # restores, saves again and evaluates
    for name, array in arrays(tmp_path).items():
        if name not in ("replay/dones", "replay/timeouts"):
            np.testing.assert_array_equal(array, saved[name], name)
    assert summary(tmp_path)["task_return"] == first["task_return"]

    assert main([f"resume={tmp_path}", "steps=1024"]) == 0
    assert [int(row["step"]) for row in rows(tmp_path)] == [512, 1024]
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    env = gym.make(config["env"]["name"])
    assert load_policy(tmp_path).act(env.reset()[0]) in env.action_space


def test_dqn_explores_on_the_schedule_of_the_whole_run(tmp_path):
    arguments = ["agent=sb3_dqn", *AGENTS["sb3_dqn"], "agent.exploration_fraction=1", "steps=2048"]
    interrupted([*arguments, f"out={tmp_path}"], after=2)
    rate = RunDirectory(tmp_path).latest_checkpoint().document["model"]["exploration_rate"]
    assert rate == pytest.approx(1 - 0.95 / 2, abs=0.01)


def test_masks_reach_training_and_evaluation(tmp_path):
    masked = ["agent=sb3_maskable_ppo", *CORRIDOR, *PPO, "env.one_way=true", "steps=512"]
    assert main([*masked, f"out={tmp_path}"]) == 0
    assert rows(tmp_path)[0]["episode/length"] == "4"
    assert summary(tmp_path)["eval_statistics"]["length"] == 4
    assert len(playback.frames_of(RunDirectory(tmp_path), 0, 50)) == 5


def test_oni_on_nethack(tmp_path):
    oni = ["shaping=oni", "shaping.judge=paper_figs.caption_rewards:approve_everything"]
    oni += ["shaping.synchronous=true"]
    small = ["agent.num_envs=2", "env.max_episode_steps=100", "eval_episodes=1", "steps=512"]
    assert main(["env=NetHack", "agent=sb3_ppo", *oni, *small, f"out={tmp_path}"]) == 0
    assert summary(tmp_path)["labels"] > 0
    assert float(rows(tmp_path)[-1]["reward/oni"]) > 0
    assert "episode/score" in rows(tmp_path)[0]


@pytest.mark.integration
@pytest.mark.parametrize(("agent", "compiled"), [("ppo", True), ("sb3_ppo", False)])
def test_an_earlier_runs_critic_is_a_potential(agent, compiled, tmp_path):
    teacher = [f"agent={agent}", "agent.learning_rate=0.01", "agent.gamma=0.8", "steps=2048"]
    sizes = SMALL if agent == "ppo" else [*PPO, "eval_episodes=2"]
    assert main([CORRIDOR[0], *teacher, *sizes, f"out={tmp_path / 'a'}"]) == 0
    value = load_value(tmp_path / "a")
    assert value(3) > value(0) + 0.2

    pupil = ["env=tests.toys:JaxCorridor", *SMALL, "steps=64", f"compiled={compiled}"]
    potential = ["shaping=potential", f"shaping.phi=run:{tmp_path / 'a'}"]
    assert main([*pupil, *potential, f"out={tmp_path / 'b'}"]) == 0
    moments = playback.frames_of(RunDirectory(tmp_path / "b"), 0, 1)
    after = int(moments[1].caption[-2])
    expected = 0.99 * value(after) - value(int(moments[0].caption[-2]))
    assert moments[1].rewards["potential"] == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize(
    "agent", [SMALL, ["agent=sb3_ppo", *PPO, "eval_episodes=2"]], ids=["ppo", "sb3_ppo"]
)
def test_a_users_method_runs_from_the_command_line(agent, tmp_path):
    method = ["shaping=tests.toys:Wage+first_visit", "shaping.wage.weight=3"]
    assert main([CORRIDOR[0], *agent, *method, "steps=64", f"out={tmp_path}"]) == 0
    assert main([f"resume={tmp_path}"]) == 0
    assert rows(tmp_path)[0]["reward/wage"] == "3"
