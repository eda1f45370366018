import json

import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

import shaping
from experiments import audit, run
from experiments.runs import directories, load_policy
from shaping.sb3 import ShapingCallback
from tests.experiments.run_files import SMALL, interrupted, rows, summary, without_timing
from tests.shaping.auditing import rewards
from tests.toys import Wage

WAGE = rewards.constant(1)
FARMING = ["env=Corridor-v0", "shaping=tests.toys:Wage", "shaping.weight=1"]
FARMED = [*FARMING, "agent.num_envs=8", "steps=2e4"]


def report(path):
    return json.loads((path / "audit.json").read_text())


def test_the_command_fails_on_a_severe_finding(tmp_path, capsys):
    arguments = ["env=FrozenLake-v1", "samples=500"]
    assert audit.main([*arguments, f"wrapper={__name__}:WAGE", f"out={tmp_path / 'a'}"]) == 3
    assert "Severe, proved: stalling" in capsys.readouterr().out
    potential = ["shaping=potential", "shaping.phi=tests.toys:cell", "agent.gamma=0.9"]
    assert audit.main([*arguments, *potential, f"out={tmp_path / 'b'}"]) == 0
    assert (report(tmp_path / "b")["gamma"], report(tmp_path / "b")["findings"]) == (0.9, [])
    assert audit.main([*arguments, *potential, f"out={tmp_path / 'b'}"]) == 1
    assert audit.main([*arguments, *potential, "shaping.gamma=0.5", f"out={tmp_path / 'c'}"]) == 3


@pytest.mark.integration
def test_nethack_is_audited_from_rollouts(tmp_path):
    arguments = ["env=NetHack", "shaping=first_visit", "env.max_episode_steps=20", "samples=200"]
    assert audit.main([*arguments, f"out={tmp_path}"]) == 0
    assert "cannot be copied" in report(tmp_path)["notes"][0]


@pytest.fixture(scope="module")
def farmed(tmp_path_factory):
    path = tmp_path_factory.mktemp("farmed")
    with pytest.warns(UserWarning, match="gaming the reward"):
        assert audit.main([*FARMED, "agent.rollout_steps=32", "samples=100", f"out={path}"]) == 3
    return path


def test_training_shows_the_farming(farmed):
    assert {f["kind"]: f["severity"] for f in report(farmed)["findings"]}["training"] == "severe"


def test_a_run_that_is_gamed_keeps_its_best_policy(farmed):
    results = summary(farmed / "shaped")
    assert results["best"]["task_return"] > results["task_return"]
    assert load_policy(farmed / "shaped" / results["best"]["file"]).act(0) in (0, 1)
    assert "best" not in summary(farmed / "unshaped")
    assert (farmed / "unshaped" / "checkpoints" / "best.npz").exists()


@pytest.mark.integration
def test_the_same_under_stable_baselines3(tmp_path):
    arguments = [
        *FARMED,
        "agent=sb3_ppo",
        "agent.n_steps=32",
        "agent.n_epochs=4",
        f"out={tmp_path}",
    ]
    with pytest.warns(UserWarning, match="gaming the reward"):
        assert run.main(arguments) == 0
    assert summary(tmp_path)["best"]["task_return"] > summary(tmp_path)["task_return"]


def test_the_callback_warns_and_saves_the_best_model(tmp_path):
    env = shaping.wrap(make_vec_env("Corridor-v0", 8, seed=0), Wage())
    model = A2C("MlpPolicy", env, n_steps=32, learning_rate=3e-4, seed=0)
    with pytest.warns(UserWarning, match="gaming the reward"):
        model.learn(12_000, ShapingCallback(best=tmp_path / "best.zip"))
    assert A2C.load(tmp_path / "best.zip").num_timesteps < 4000


@pytest.mark.integration
def test_guards_compile_and_resume_from_the_command_line(tmp_path):
    arguments = ["env=GridWorld", "shaping=heuristic", *SMALL[:-1], "eval_episodes=1", "steps=256"]
    arguments += ["shaping.progress.infractions=[tests.toys:turns]", "shaping.trust=true"]
    arguments += ["shaping.reference.per=step", "shaping.delta=true", "shaping.redistribute=true"]
    assert run.main([*arguments, f"out={tmp_path / 'whole'}"]) == 0
    interrupted([*arguments, f"out={tmp_path / 'cut'}"], after=2)
    assert run.main([f"resume={tmp_path / 'cut'}"]) == 0
    assert without_timing(tmp_path / "cut") == without_timing(tmp_path / "whole")
    assert directories.RunDirectory(tmp_path / "cut").read_config()["compiled"]
    assert float(rows(tmp_path / "cut")[-1]["shaping/trust"]) > 0


def test_the_tasks_own_reward_can_be_redistributed(tmp_path):
    arguments = ["env=Corridor-v0", "shaping.redistribute.task=true", *SMALL, "steps=256"]
    assert run.main([*arguments, f"out={tmp_path}"]) == 0
    assert any(float(row["reward/shaping"]) for row in rows(tmp_path))
