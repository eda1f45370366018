import shutil

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import yaml
from PIL import Image

import shaping
from envs import catalog
from experiments import play
from experiments.run import main
from experiments.runs import load_policy, run_config
from experiments.runs.directories import RunDirectory
from experiments.trainer import playback
from tests.experiments.run_files import (
    SMALL,
    assert_whole,
    interrupted,
    rows,
    summary,
    without_timing,
)

DOOR_KEY = ["env=MiniGrid-DoorKey-5x5-v0", "env.levels=50", "env.max_steps=40", *SMALL]
COUNTED = [*DOOR_KEY, "shaping=count+first_visit", "shaping.count.capacity=1024", "steps=384"]
RECURRENT = [*COUNTED, "agent.memory=8", "agent.recurrence=8"]
CORRIDOR = ["env=tests.toys:JaxCorridor", "agent.learning_rate=0.01", *SMALL]
SEEDS = [*CORRIDOR, "shaping=first_visit", "seed=2", "seeds=4", "steps=256"]
ONI = ["shaping=oni", "shaping.synchronous=true", "shaping.judge=tests.toys:mentions_goal"]


@pytest.fixture(scope="module", autouse=True)
def _module_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RL_SHAPING_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "a"
    assert main([*RECURRENT, f"out={out}"]) == 0
    return out


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "seeds"
    assert main([*SEEDS, f"out={out}"]) == 0
    return out


def arrays(path):
    return RunDirectory(path).latest_checkpoint().arrays


def plan(arguments):
    settings = dict(argument.split("=") for argument in arguments.split())
    return run_config.resolve(run_config.compose(settings))


def test_minigrid_is_compiled_and_evaluated_in_the_real_package(finished):
    config, result = yaml.safe_load((finished / "config.yaml").read_text()), summary(finished)
    assert (config["compiled"], config["env"]["encoding"], result["device"]) == (
        True,
        "things",
        "cpu",
    )
    assert 0.3 < result["level_overlap"] <= 1  # the task has 48 layouts
    assert_whole(finished, 384)
    assert {bool(row["episode/success"]) for row in rows(finished) if int(row["episodes"])} == {
        True
    }
    policy, env = load_policy(finished), gym.make("MiniGrid-DoorKey-5x5-v0")
    assert policy.act(env.reset()[0]) in env.action_space


def test_a_resumed_run_equals_one_that_never_stopped(finished, tmp_path):
    interrupted([*RECURRENT, f"out={tmp_path}"], after=2)
    assert len(rows(tmp_path)) == 2
    assert main([f"resume={tmp_path}"]) == 0
    assert without_timing(tmp_path) == without_timing(finished)
    np.testing.assert_equal(arrays(tmp_path), arrays(finished))
    assert summary(tmp_path)["task_return"] == summary(finished)["task_return"]


def test_counts_from_a_compiled_run_hold_on_the_host(finished):
    settings = {"count": {"key": "count_key", "capacity": 1024}, "first_visit": {}}
    base = catalog.make("MiniGrid-DoorKey-5x5-v0")
    env = shaping.wrap(base, shaping.make("count+first_visit", **settings))
    env.shaper.load(max((finished / "checkpoints").iterdir()))
    env.reset(seed=0)
    assert env.step(0)[-1]["shaping"]["count"] < 0.005 / 10**0.5


def test_each_seed_gets_a_run_and_all_a_summary(seeds):
    result, each = summary(seeds), [summary(seeds / f"seed-{seed}") for seed in (2, 3, 4, 5)]
    returns = [run["task_return"] for run in each]
    expected = scipy.stats.ttest_1samp(returns, 0).confidence_interval()
    assert (result["seeds"], result["task_return_by_seed"]) == ([2, 3, 4, 5], returns)
    assert result["task_return_interval"] == pytest.approx(expected)
    assert {run["device"] for run in each} == {"cpu x 2"}
    assert (seeds / "curves.png").exists()
    assert load_policy(seeds / "seed-3").act(2) in (0, 1)
    with pytest.raises(shaping.ShapingError, match=r"Name one, such as .*seed-2"):
        load_policy(seeds)


@pytest.mark.integration
def test_seeds_resume_even_from_different_steps(seeds, tmp_path):
    interrupted([*SEEDS, f"out={tmp_path}"], after=1)
    interrupted([f"resume={tmp_path / 'seed-3'}"], after=1)
    shutil.rmtree(tmp_path / "seed-5")
    assert main([f"resume={tmp_path}"]) == 0
    for seed in (2, 3, 4, 5):
        assert_whole(tmp_path / f"seed-{seed}", 256)
        expected = arrays(seeds / f"seed-{seed}")
        for name, array in arrays(tmp_path / f"seed-{seed}").items():
            if array.dtype.kind == "f":
                np.testing.assert_allclose(array, expected[name], atol=1e-4)
            else:
                np.testing.assert_equal(array, expected[name])
    assert summary(tmp_path)["task_return_by_seed"] == summary(seeds)["task_return_by_seed"]


def test_seeds_of_different_lengths_are_never_averaged(seeds, tmp_path, capsys):
    copy = shutil.copytree(seeds, tmp_path / "copy")
    assert main([f"resume={copy / 'seed-3'}", "steps=320"]) == 0
    assert main([f"resume={copy}"]) == 1
    assert "Seed 3 is at step 320. Set steps=320 or more" in capsys.readouterr().err


def test_host_seeds_train_in_turn_and_finished_ones_are_kept(tmp_path, capsys):
    arguments = ["env=tests.toys:Corridor-v0", *SMALL, "seeds=2", "steps=128", f"out={tmp_path}"]
    interrupted(arguments, after=3)
    first = summary(tmp_path / "seed-0")
    capsys.readouterr()
    assert main([f"resume={tmp_path}"]) == 0
    assert capsys.readouterr().out.count("Starting") == 1
    assert (summary(tmp_path / "seed-0"), summary(tmp_path)["seeds"]) == (first, [0, 1])


def test_oni_reads_the_captions_of_compiled_minigrid(tmp_path):
    assert main([*DOOR_KEY, *ONI, "shaping.goal=pick up", "steps=640", f"out={tmp_path}"]) == 0
    result = summary(tmp_path)
    assert [entry["caption"] for entry in result["most_rewarded"]] == [
        "You pick up the yellow key."
    ]
    assert result["labels"] > result["positive_labels"] == 1


@pytest.mark.integration
def test_a_compiled_run_whose_judge_died_resumes_exactly(tmp_path, monkeypatch):
    judged = [*CORRIDOR, *ONI[:2], "shaping.judge=tests.toys:fails_on_demand", "shaping.goal=Go."]
    monkeypatch.setenv("BREAK_JUDGE", str(tmp_path / "switch"))
    assert main([*judged, "steps=192", f"out={tmp_path / 'a'}"]) == 0
    (tmp_path / "switch").touch()
    assert main([*judged, "steps=192", f"out={tmp_path / 'b'}"]) == 1
    (tmp_path / "switch").unlink()
    assert main([f"resume={tmp_path / 'b'}"]) == 0
    np.testing.assert_equal(arrays(tmp_path / "b"), arrays(tmp_path / "a"))


@pytest.mark.parametrize(
    ("arguments", "compiled", "reason"),
    [
        ("env=DoorKey shaping=first_visit", True, ""),
        ("env=DoorKey shaping=potential shaping.phi=tests.toys:traced_cell", True, ""),
        ("env=DoorKey shaping=potential shaping.phi=tests.toys:facing", False, "facing is not"),
        ("env=MiniGrid-Fetch-5x5-N2-v0", False, "no compiled version"),
        ("env=MountainCar shaping=count", True, ""),
        ("env=Acrobot-v1", False, ""),
    ],
)
def test_a_run_is_compiled_where_it_can_be_and_says_why_not(arguments, compiled, reason):
    run = plan(arguments)
    assert (run.settings.compiled, bool(run.why_on_host)) == (compiled, bool(reason))
    assert reason in run.why_on_host


def test_a_plain_function_moves_minigrid_to_the_host(tmp_path, capsys):
    potential = ["shaping=potential", "shaping.phi=tests.toys:facing"]
    assert main([*DOOR_KEY, *potential, "steps=64", f"out={tmp_path}"]) == 0
    assert "run on the host: the function facing" in capsys.readouterr().out


def test_an_id_takes_its_familys_preset():
    assert plan("env=minigrid-keycorridors3r2-v0").config == plan("env=KeyCorridor").config | {
        "env": {"name": "MiniGrid-KeyCorridorS3R2-v0", "encoding": "things", "levels": 10_000}
    }
    assert plan("env=MiniGrid-KeyCorridorS5R3-v0").config == plan("env=KeyCorridorS5").config
    assert plan("env=MiniGrid-KeyCorridorS4R3-v0").config == plan("env=KeyCorridorS4").config


def test_an_id_does_not_take_the_preset_of_an_unrelated_task_with_its_name():
    rooms, empty = (plan(f"env=MiniGrid-{name}-v0").config for name in ("FourRooms", "Empty-8x8"))
    assert rooms | {"env": None} == empty | {"env": None}


def test_play_shows_the_real_episode_with_each_stream(finished, tmp_path):
    moments = playback.frames_of(RunDirectory(finished), seed=1, steps=12)
    assert set(moments[1].rewards) == {"task", "count", "first_visit"}
    assert moments[1].rewards["count"] < 0.005 / 10**0.5  # as the run counted
    assert play.main([f"run={finished}", "seed=1", "steps=12", f"out={tmp_path / 'a.gif'}"]) == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == len(moments) == 13


def test_play_plots_rewards_alone_for_an_environment_that_cannot_draw(seeds, tmp_path, capsys):
    assert play.main([f"run={seeds / 'seed-2'}", f"out={tmp_path / 'a.gif'}"]) == 0
    assert "only the rewards" in capsys.readouterr().out
    before = (tmp_path / "a.gif").read_bytes()
    assert play.main([f"run={seeds / 'seed-3'}", f"out={tmp_path / 'a.gif'}"]) == 1
    assert (tmp_path / "a.gif").read_bytes() == before
