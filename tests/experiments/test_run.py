import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
import yaml

from agents.interface import TRAINING_SEEDS
from envs import catalog
from experiments.run import main
from experiments.runs import load_policy, run_config
from experiments.runs.directories import RunDirectory
from experiments.trainer.evaluation import evaluation_seeds
from tests import toys
from tests.experiments.run_files import SMALL, assert_whole, contents, rows, summary, without_timing
from tests.toys import wait_for

CORRIDOR = ["env=tests.toys:Corridor-v0", "agent.learning_rate=0.01", *SMALL]
ONI = ["shaping=oni", "shaping.goal=Go right, ${now} (it's that way).", "shaping.synchronous=true"]
TAUGHT = [*CORRIDOR, *ONI, "shaping.judge=tests.toys:likes_the_end", "task_weight=0", "steps=1280"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "a"
    assert main([*TAUGHT, f"out={out}"]) == 0
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_a_judge_alone_teaches_the_task(finished):
    result = summary(finished)
    assert result["task_return"] == result["success_rate"] >= 0.9  # unshaped
    assert (result["format"], result["steps"], result["eval_episodes"]) == (1, 1280, 20)
    assert (result["labels"], result["positive_labels"]) == (7, 1)
    assert [entry["caption"] for entry in result["most_rewarded"]] == ["You go right to 4."]
    assert result["steps_per_second"] > 0
    assert (finished / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert_whole(finished, 1280)


def test_the_config_is_resolved_and_text_stays_text(finished):
    config = yaml.safe_load((finished / "config.yaml").read_text())
    assert config["shaping"]["goal"] == "Go right, ${now} (it's that way)."
    assert config["shaping"]["judge"] == "tests.toys:likes_the_end"
    assert (config["shaping"]["weight"], config["agent"]["gamma"]) == (0.4, 0.99)
    assert config["versions"]["gymnasium"] == gym.__version__


def test_synchronous_runs_repeat(finished, tmp_path, capsys):
    assert main([*TAUGHT, f"out={tmp_path}"]) == 0
    assert without_timing(tmp_path) == without_timing(finished)
    assert "'You go right to 4.'" in capsys.readouterr().out.partition("Most rewarded:")[2]


def test_the_policy_loads(finished):
    policy = load_policy(finished)
    policy.reset()
    assert sum(policy.act(2) for _ in range(300)) > 200


def test_a_finished_run_can_be_lengthened(copy):
    assert main([f"resume={copy}", "steps=1920"]) == 0
    assert_whole(copy, 1920)
    assert (summary(copy)["steps"], summary(copy)["labels"]) == (1920, 7)
    assert float(rows(copy)[20]["reward/oni"]) > 0  # the labels came back


def test_a_damaged_checkpoint_is_named_and_nothing_changes(copy, capsys):
    latest = max((copy / "checkpoints").iterdir())
    latest.write_bytes(latest.read_bytes()[:-100])
    before = contents(copy)
    assert main([f"resume={copy}"]) == 1
    assert f"{latest} is damaged" in capsys.readouterr().err
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*CORRIDOR, "out={}"], "holds another run"),
        ([*CORRIDOR, "out={}/checkpoints"], "not an empty folder"),
        (["resume={}", "seed=4"], "leave out seed"),
        (["resume={}", "steps=100"], "at step 1280 already"),
        (["resume={}/checkpoints"], "holds no run"),
    ],
)
def test_a_run_is_never_overwritten(copy, capsys, arguments, message):
    before = contents(copy)
    assert main([argument.format(copy) for argument in arguments]) == 1
    assert message in capsys.readouterr().err
    assert contents(copy) == before


def test_a_run_without_its_checkpoints_is_not_trained_over(copy, capsys):
    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    assert main([f"resume={copy}"]) == 1
    assert "holds no checkpoint" in capsys.readouterr().err
    assert contents(copy) == before


def test_the_console_script_merges_the_users_package_with_ours(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/__init__.py").touch()
    shutil.copy(toys.__file__, tmp_path / "envs/maze.py")
    script = Path(sys.executable).with_name("rl-shaping")
    arguments = ["env=envs.maze:Corridor-v0", *SMALL, "agent.workers=1", "steps=64", "out=out"]
    subprocess.run([script, "run", *arguments], cwd=tmp_path, check=True)
    assert summary(tmp_path / "out")["steps"] == 64


def test_two_processes_cannot_share_a_run(copy, capsys):
    with RunDirectory(copy).lock():
        assert main([f"resume={copy}"]) == 1
    assert "Another process" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shaping=count", "Set env"),
        ("env=NetHak", "Did you mean 'NetHack'"),
        ("env=NetHackPapr", "Did you mean 'NetHackPaper'"),
        ("env=CartPole-v1 shaping=onii", "Did you mean 'oni'"),
        ("env=CartPole-v1 +Method=oni", "Unknown setting 'method'"),
        ("env=CartPole-v1 step=5", "Did you mean 'steps'"),
        ("env=CartPole-v1 agent=dqn", "Unknown agent"),
        ("env=CartPole-v1 agent=sb3_ppo agent.nsteps=5", "Did you mean 'agent.n_steps'"),
        ("env=CartPole-v1 agent=sb3_dqn agent.gamma=2", "less than or equal to 1"),
        ("env=CartPole-v1 agent=sb3_sac", "sb3_sac cannot train this task"),
        ("env=CartPole-v1 agent=sb3_maskable_ppo", "no action_masks"),
        ("env=CartPole-v1 shaping=tests.toys:TABULAR", "not a subclass of shaping.Shaper"),
        ("env=CartPole-v1 shaping=count shaping.invariant.delay=5000", "delay to 687"),
        ("env=CartPole-v1 shaping=potential shaping.phi=run:absent", "holds no run"),
        ("env=CartPole-v1 agent.gama=0.9", "Did you mean 'agent.gamma'"),
        ("env=CartPole-v1 shaping=count shaping.wieght=1", "Did you mean 'shaping.weight'"),
        ("env=CartPole-v1 steps=-5", "greater than 0"),
        ("env=CartPole-v1 steps=1.5", "integer"),
        ("env=CartPole-v1 steps=1,000", "integer"),
        ("env=CartPole-v1 steps.a=1", "no settings inside"),
        ("env=CartPole-v1 seed=-1", "seed=-1"),
        ("env=CartPole-v1 agent.gamma=1.5", "less than or equal to 1"),
        ("env=CartPole-v1 agent.learning_rate=nan", "finite"),
        ("env=CartPole-v1 agent.minibatch_size=100", "divisor of 2048"),
        ("env=CartPole-v1 env.max_episode_steps=0", "greater than 0"),
        ("env=FrozenLake-v1 env.map_name=5x5", "KeyError: '5x5'"),
        ("env=CartPole-v1 agent.num_envs=1e9", "less than or equal to 65536"),
        ("env=CartPole-v1 agent.rollout_steps=1e9", "would not fit"),
        ("env=NetHack goal=Eat.", "Did you mean 'shaping.goal'"),
        ("env=CartPole-v1 seeds=0", "greater than 0"),
        ("env=CartPole-v1 seed=4294967295 seeds=2", "seed + seeds - 1"),
        ("env=Acrobot-v1 compiled=true", "Leave out compiled=true"),
        ("env=DoorKey env.level=4", "Did you mean 'env.levels'"),
        ("env=DoorKey env.size=4", "cannot generate"),
        ("env=gymnax/CartPole-v1 env.gravity=abc", "env.gravity='abc' is not allowed"),
        ("env=DoorKey agent.num_envs=3", "divisor of 384"),
        ("env=DoorKey env.levels=1e9", "Set env.levels to 4194304 or less"),
        ("env=gymnax/CartPole-v1 shaping=potential shaping.phi=tests.toys:cell", "traceable"),
        ("env=gymnax/CartPole-v1 shaping=potential shaping.phi=height", "no 'height'"),
        (
            "env=tests.toys:JaxCorridor shaping=potential shaping.phi=tests.toys:untraceable_cell",
            "untraceable_cell cannot be compiled",
        ),
        ("env=CartPole-v1 steps", "Write key=value"),
        ("env=CartPole-v1 seed=1 seed=2", "set twice"),
        ("env=CartPole-v1 shaping=oni", "Set shaping.goal"),
        ("env=CartPole-v1 shaping=oni shaping.goal=file:absent.txt", "absent.txt"),
        ("env=CartPole-v1 shaping=potential shaping.phi=absent:f", "Cannot import"),
        ("env=CartPole-v1 shaping=potential shaping.phi=a shaping.gamma=0.5", "gamma=0.99"),
        ("env=NetHack shaping=oni shaping.judge=./absent/model", "could not be loaded"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, arguments, message):
    assert main([*arguments.split(), f"out={tmp_path / 'out'}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("preset", run_config.presets())
@pytest.mark.parametrize("method", ["none", "count+potential"])
def test_every_preset_resolves_to_a_config_that_resolves_to_itself(preset, method):
    if preset in ("Ultimatum", "MatrixGame"):  # one move leaves no room for a potential
        method = method.replace("potential", "episode_judge")
    if preset in ("Chain", "FourRooms"):
        method = method.replace("potential", "exprd")
    if preset in ("DeceptiveMaze", "Arm"):
        method = method.replace("potential", "auto")
    if preset in ("GoalMaze", "Hazards"):
        method = method.replace("potential", "goal_distance")
    if preset.startswith(("BabyAI", "Navigation", "Gallery")):
        method = method.replace("potential", "eager+learn+goal_similarity")
    config = run_config.resolve(
        run_config.compose({"env": preset.lower(), "shaping": method})
    ).config
    assert run_config.resolve(yaml.safe_load(yaml.safe_dump(config))).config == config


def test_the_paper_preset_reaches_the_method():
    arguments = {"env": "NetHackPaper", "shaping": "ONI", "shaping.variant": "ranking"}
    plan = run_config.resolve(run_config.compose(arguments))
    assert (plan.settings.steps, plan.shaper.network) == (2 * 10**9, "convolution")


def test_evaluation_seeds_are_beyond_trainings():
    assert all(TRAINING_SEEDS <= seed < 2**32 for seed in evaluation_seeds(0, 100))


def test_an_environment_without_captions_stops_at_its_first_step(tmp_path, capsys):
    judge = "shaping.judge=tests.toys:mentions_goal"
    assert main(["env=Acrobot-v1", *SMALL, *ONI, judge, f"out={tmp_path}"]) == 1
    error = capsys.readouterr().err
    assert "After 0 steps: " in error
    assert "The environment's info has no 'caption'" in error


def test_a_nan_reward_stops_the_run_at_its_step(tmp_path, capsys):
    assert main([*CORRIDOR, "env.nan_at=20", "steps=640", f"out={tmp_path}"]) == 1
    assert "stream 'task' is nan at step 77" in capsys.readouterr().err
    assert len(rows(tmp_path)) == 1


def test_a_dead_judge_checkpoints_and_says_so(tmp_path, capsys, monkeypatch):
    out, switch = tmp_path / "out", tmp_path / "switch"
    monkeypatch.setenv("BREAK_JUDGE", str(switch))
    switch.touch()
    judge = ["shaping.judge=tests.toys:fails_on_demand", "env.numbered=true"]
    assert main([*CORRIDOR, *ONI, *judge, "steps=320", f"out={out}"]) == 1
    error = capsys.readouterr().err
    assert "out of memory" in error
    assert f"saved at step 128. Continue it with resume={out}" in error
    switch.unlink()
    assert main([f"resume={out}"]) == 0
    assert_whole(out, 320)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_whole(tmp_path, stop):
    workers = int(stop == signal.SIGINT)
    settings = ["steps=1e9", "checkpoint_seconds=0.3", f"agent.workers={workers}"]
    command = [sys.executable, "-m", "experiments.run", *CORRIDOR, *settings, f"out={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_for(lambda: len(list(tmp_path.glob("checkpoints/step-*.npz"))) >= 2)
            children = psutil.Process(process.pid).children()
            os.killpg(process.pid, stop)  # as a terminal or a scheduler does
            output = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    wait_for(lambda: all(not c.is_running() or c.status() == "zombie" for c in children))
    saved = RunDirectory(tmp_path).latest_checkpoint().document["steps"]
    if stop == signal.SIGKILL:
        with (tmp_path / "metrics.csv").open("a") as file:
            file.write("99999,3,0.")
    else:
        assert process.returncode == 128 + stop
        assert f"saved at step {saved}" in output
        assert_whole(tmp_path, saved)
    assert main([f"resume={tmp_path}", f"steps={saved + 128}"]) == 0
    assert_whole(tmp_path, saved + 128)


def test_the_real_game_with_the_real_model(tmp_path):
    arguments = ["env=NetHack", "shaping=oni", "shaping.synchronous=true", "steps=2048", "seed=1"]
    small = ["agent.num_envs=2", "agent.minibatch_size=128", "eval_episodes=2"]
    assert main([*arguments, *small, "env.max_episode_steps=200", f"out={tmp_path}"]) == 0
    result = summary(tmp_path)
    assert 0 < result["positive_labels"] < result["labels"] / 3
    assert result["success_rate"] is None
    for name in ("score", "dungeon_level", "experience_level", "gold", "cells_seen"):
        assert name in result["eval_statistics"]
        assert any(row[f"episode/{name}"] for row in rows(tmp_path))
    with catalog.make("NetHack", view="player", extended_actions=True) as env:
        assert load_policy(tmp_path).act(env.reset()[0]) in env.action_space


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "least"),
    [
        ("env=CartPole-v1", 475),
        ("env=Pendulum-v1", -300),
        ("env=MiniGrid-DoorKey-5x5-v0 shaping=first_visit steps=1e5 compiled=false", 0.8),
        ("env=MultiRoom shaping=first_visit env.levels=2000 steps=3e5", 0.6),
    ],
)
def test_it_learns(tmp_path, arguments, least):
    assert main([*arguments.split(), "seed=1", "eval_episodes=20", f"out={tmp_path}"]) == 0
    assert summary(tmp_path)["task_return"] >= least
