"""The stages of a run with an instruction, as users start them."""

import json
import re
import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
from PIL import Image

import shaping
from experiments import demonstrate, play, run
from experiments.runs import run_config
from experiments.trainer import pretraining
from shaping.runtime.env_batch import JaxBatch
from shaping.storage import demonstrations
from shaping.utils.files import cache_folder
from tests.manual import blocks

LEVEL = "BabyAI-GoToObjS4-v0"
SMALL = ["agent.num_envs=4", "agent.rollout_steps=8", "agent.minibatch_size=32", "eval_episodes=2"]
BRIEF = ["shaping.episodes=60", "shaping.updates=60"]


def test_one_command_collects_pretrains_and_trains_and_the_run_needs_no_cache(tmp_path, capsys):
    out, moved = tmp_path / "a", tmp_path / "moved"
    task = [f"env={LEVEL}", "env.levels=20", "shaping=eager", *BRIEF, *SMALL]
    assert run.main([*task, "steps=64", f"out={out}"]) == 0
    shown = capsys.readouterr()
    assert {*re.findall(r"\b(\w+): +\d+%", shown.err)} >= {"demonstrate", "pretrain", "train"}
    assert "compiled" in shown.out
    report = json.loads((out / "summary.json").read_text())["pretraining"]["eager"]
    assert report["held_out_episodes"] == 6

    shutil.rmtree(cache_folder())
    out.rename(moved)
    assert run.main([f"resume={moved}", "steps=96"]) == 0
    assert play.main([f"run={moved}"]) == 0
    shown = capsys.readouterr()
    assert "demonstrate" not in shown.err
    assert "go to the [" in shown.out
    assert Image.open(moved / "play-0.gif").height == 420 + 48 + 3 * 20

    (snippet,), names = blocks("docs/methods/language.md", "py"), {"gym": gym, "shaping": shaping}
    exec(snippet.replace("runs/a", str(moved)).replace("PutNextLocalS5N3", "GoToObjS4"), names)
    # A model that has hardly been trained is never sure, but its likeliest answer may be right.
    env, paid = names["env"], []
    env.shaper.method = env.shaper.method.replace(as_published=True)
    for seed in range(10):
        env.reset(seed=seed)
        paid.append(env.step(seed % 2)[-1]["shaping"]["eager"])
    assert 0 < max(paid) < 1


@pytest.mark.integration
@pytest.mark.parametrize("agent", ["agent.workers=1", "agent=sb3_ppo"])
def test_learn_trains_on_the_host_in_a_sum(agent, tmp_path):
    size = SMALL if "workers" in agent else ["agent.num_envs=2", "agent.n_steps=32"]
    method = ["shaping=learn+count", "shaping.learn.episodes=20", "shaping.learn.updates=2"]
    task = ["env=Navigation", agent, *size, "steps=64", f"out={tmp_path}"]
    assert run.main([*task, *method]) == 0
    assert "reward/learn" in (tmp_path / "metrics.csv").read_text()
    assert (tmp_path / "learn.npz").exists()


def test_demonstrations_are_rewarded_noisy_and_replay_in_the_real_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert demonstrate.main([f"env={LEVEL}", "episodes=60", "out=a"]) == 0
    shown = demonstrations.read(tmp_path / "a")
    assert (shown.returns > 0).all()
    assert {3, 4} <= set(shown.action) <= {0, 1, 2, 3, 4}  # only noise picks up and drops
    dataset, env = minari.MinariDataset(tmp_path / "a" / "data"), gym.make(LEVEL)
    for episode, notes in zip(
        dataset, dataset.storage.get_episode_metadata(range(60)), strict=True
    ):
        assert env.reset(seed=notes["seed"])[0]["mission"] == notes["instruction"]
        images = [env.step(action)[0]["image"] for action in episode.actions]
        assert np.array_equal(images, episode.observations["image"][1:])


def test_a_trained_run_demonstrates_a_task_that_has_no_expert(tmp_path, capsys):
    task, source = ["env=tests.toys:Corridor-v0", "instruction=caption"], tmp_path / "run"
    assert demonstrate.main([*task, f"out={tmp_path / 'a'}"]) == 1
    assert "no expert" in capsys.readouterr().err
    assert run.main([task[0], *SMALL, "steps=32", f"out={source}"]) == 0
    assert demonstrate.main([f"run={source}", task[1], "episodes=3", f"out={tmp_path / 'a'}"]) == 0
    assert demonstrations.read(tmp_path / "a").returns.tolist() == [1, 1, 1]


def test_demonstrations_are_cached_by_what_the_instruction_says():
    plan = run_config.resolve(run_config.compose({"env": "Navigation"}))

    def first_text(change):
        method = shaping.make("learn", episodes=2, instruction=lambda obs: change(obs["mission"]))
        return demonstrations.read(pretraining._collected(plan, method)).instructions[0]

    assert first_text(str.lower).upper() == first_text(str.upper)


def test_compiled_minigrid_gives_its_mission_and_not_the_judges_goal():
    arguments = {"env": "KeyCorridor", "env.levels": 5, "env.mission_words": ["ball"]}
    plan = run_config.resolve(run_config.compose(arguments | {"shaping": "eager"}))
    assert (plan.shaper.goal, plan.settings.compiled) == (None, True)
    ((obs, _),) = JaxBatch(plan.task.compiled.make(), 1).reset([0])
    assert obs["mission"].startswith("pick up the ")


def test_tasks_that_cannot_be_demonstrated_are_refused(tmp_path, capsys, monkeypatch):
    assert run.main(["env=CartPole-v1", "shaping=eager", f"out={tmp_path / 'a'}"]) == 1
    assert "no expert" in capsys.readouterr().err
    assert run.main(["env=BabyAI-OpenRedDoor-v0", "shaping=eager", f"out={tmp_path / 'a'}"]) == 1
    assert "always 'open the red door'" in capsys.readouterr().err
    monkeypatch.setattr("experiments.trainer.demonstrations.PATIENCE", 3)
    assert demonstrate.main(["env=BabyAI-KeyInBox-v0", f"out={tmp_path / 'a'}"]) == 1
    assert "in a row failed" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
