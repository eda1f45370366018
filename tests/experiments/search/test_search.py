import itertools
import json
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from envs import catalog
from experiments import api, demonstrate, play, run, search
from experiments.runs import load_policy, load_value
from experiments.runs.episode_loop import episode_steps
from shaping import ShapingError

SMALL = {"population": 25, "evaluations": 225, "eval_episodes": 2}


class Slider(gym.Env):
    """A position in the thousands, with a reward that lies at 5,080 after ten steps."""

    observation_space = gym.spaces.Dict(
        x=gym.spaces.Box(-np.inf, np.inf), t=gym.spaces.Discrete(11)
    )

    def __init__(self, discrete: bool = False):
        self.action_space = gym.spaces.Discrete(3, start=-1) if discrete else gym.spaces.Box(-1, 1)

    def reset(self, *, seed=None, options=None):
        self.x, self.t = np.float32([5000]), 0
        return {"x": self.x, "t": 0}, {}

    def step(self, action):
        self.x, self.t = np.float32(self.x + 10 * action), self.t + 1
        paid = self.t == 10 and abs(self.x[0] - 5080) < 15
        return {"x": self.x, "t": self.t}, float(paid), self.t == 10, False, {"is_success": paid}


def position(obs):
    return obs["x"]


def kept(path):
    return pd.read_csv(path / "policies.csv", encoding="utf-8-sig")


def last_step(env, policy):
    return [*episode_steps(env, policy, 0)][-1]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return api.search(Slider, descriptor=position, out=tmp_path_factory.mktemp("s") / "a", **SMALL)


def test_a_search_leaves_a_run_directory(found):
    summary = found.summary
    assert (summary["evaluations"], summary["steps"], summary["method"]) == (225, 2250, "serene")
    assert summary["best_return"] == summary["task_return"] == summary["success_rate"] == 1
    assert summary["coverage"] == len(kept(found.path)) / 2500
    assert found.metrics["best_return"].is_monotonic_increasing
    assert {"archive.png", "curves.png"} <= {file.name for file in found.path.iterdir()}


@pytest.mark.parametrize("discrete", [False, True])
def test_each_kept_policy_repeats_its_episode(discrete, tmp_path):
    task = {"name": f"{__name__}:Slider", "discrete": discrete}
    api.search(task, descriptor=position, method="ns", out=tmp_path, **SMALL)
    table = kept(tmp_path)
    for row in table.iloc[[0, len(table) // 2, -1]].itertuples():
        end = last_step(Slider(discrete), load_policy(tmp_path / row.policy))
        assert end.obs["x"][0] == pytest.approx(row.descriptor_0, abs=0.01)


def test_a_compiled_episode_is_the_one_that_the_host_plays(tmp_path):
    for compiled in (True, False):
        small = SMALL | {"evaluations": 25, "compiled": compiled}
        api.search("Arm", method="random", out=tmp_path / str(compiled), **small)
    pd.testing.assert_frame_equal(kept(tmp_path / "True"), kept(tmp_path / "False"), atol=1e-4)


def test_ppo_starts_from_the_policy_in_a_wider_network(found, tmp_path):
    row = kept(found.path).query("4950 < descriptor_0 < 5050").iloc[0]
    frozen = {"learning_rate": 1e-12, "rollout_steps": 16}
    start = found.path / row["policy"]
    trained = api.train(Slider, start=start, agent=frozen, steps=1, eval_episodes=1, out=tmp_path)
    ends = [[*episode_steps(Slider(), trained.policy, seed)][-1].obs["x"][0] for seed in range(40)]
    assert np.mean(ends) == pytest.approx(row["descriptor_0"], abs=12)
    assert np.std(ends) > 1  # it explores


def test_the_other_commands_open_a_search(found, tmp_path, capsys):
    assert demonstrate.main([f"run={found.path}", "episodes=2", f"out={tmp_path}/demo-v0"]) == 0
    one = found.path / kept(found.path)["policy"].iloc[-1]
    assert play.main([f"run={one}", f"out={tmp_path}/play.gif"]) == 0
    assert run.main([f"resume={found.path}"]) == 1
    assert "Resume it with experiments.search" in capsys.readouterr().err
    with pytest.raises(ShapingError, match="trains no critic"):
        load_value(found.path)
    with pytest.raises(ShapingError, match="kept no policy-9999"):
        load_policy(found.path / "policy-9999")


@pytest.mark.parametrize("method", ["serene", "stax", "map_elites"])
def test_a_lengthened_search_equals_one_that_never_stopped(method, tmp_path):
    own = {"method": method, **SMALL} | ({} if method == "stax" else {"descriptor": position})
    whole = api.search(Slider, out=tmp_path / "a", **own | {"evaluations": 400})
    api.search(Slider, out=tmp_path / "b", **own | {"evaluations": whole.metrics["evaluations"][2]})
    parts = api.search(Slider, out=tmp_path / "b", **own | {"evaluations": 400})
    pd.testing.assert_frame_equal(kept(whole.path), kept(parts.path))
    pd.testing.assert_frame_equal(whole.metrics, parts.metrics)


def test_ppga_counts_the_episodes_of_ppo_and_resumes(tmp_path):
    own = {"method": "ppga", "descriptor": position, "updates": 1, "out": tmp_path, **SMALL}
    first = api.search(Slider, **own | {"evaluations": 10**4, "steps": 1000}).summary
    assert first["steps"] == 2 * 250 + 3 * 2048
    assert first["evaluations"] == pytest.approx(first["steps"] / 10, abs=16)
    assert api.search(resume=tmp_path, steps=8000).summary["steps"] == 3 * 250 + 6 * 2048


_sizes = itertools.count()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"descriptor": lambda obs: [1.0, 2.0]}, "descriptor .* is constant"),
        ({"descriptor": lambda obs: [1.0, np.nan]}, "gave nan in entry 1"),
        ({"descriptor": lambda obs: [1] * (1 + next(_sizes) % 2)}, "numbers, and then"),
        ({"descriptor": lambda obs: obs["y"]}, "gave no usable value. KeyError"),
        ({"descriptor": [7]}, "The observation has 2 entries"),
        ({"view": lambda obs: np.zeros((4, 4))}, "view .* is constant"),
        ({"descriptor": position, "bounds": [[0, 1], [0, 1]]}, "has 1 entries"),
        ({"descriptor": position, "bounds": [[0, 1]]}, "outside its bounds"),
        ({"descriptor": position, "bounds": [0, 1]}, "a rising pair for each"),
        ({"descriptor": "0,1"}, "or indices such as"),
        ({"method": "ns"}, "Set descriptor"),
        ({"evaluation": 5}, "evaluations"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(settings, message, tmp_path):
    with pytest.raises(ShapingError, match=message):
        api.search(Slider, out=tmp_path / "a", **SMALL | settings)
    assert not (tmp_path / "a").exists()


def test_a_task_whose_episodes_never_end_is_refused(tmp_path):
    class Endless(Slider):
        def step(self, action):
            return {"x": self.x, "t": 0}, 0.0, False, False, {}

    with pytest.raises(ShapingError, match=r"env\.max_episode_steps"):
        api.search(Endless, out=tmp_path)


def test_heading_for_the_goal_of_the_maze_ends_at_a_wall():
    env, ends = catalog.make("DeceptiveMaze-v0"), []
    for way in (
        [(0.85, 0.78)],
        [(0.3, 0.05), (0.8, 0.06), (0.8, 0.45), (0.15, 0.45), (0.15, 0.93), (0.6, 0.93)],
    ):
        obs, way, over = env.reset(seed=0)[0], [*way, (0.85, 0.78)], False
        while not over:
            way = way[1:] if way[1:] and abs(way[0] - obs).max() < 0.01 else way
            obs, reward, terminated, truncated, _ = env.step(np.clip(40 * (way[0] - obs), -1, 1))
            over = terminated or truncated
        ends.append(reward)
    assert ends == [0, 1]


@pytest.mark.integration
def test_workers_give_the_same_archive(found, tmp_path):
    shared = api.search(Slider, descriptor=position, workers=2, out=tmp_path, **SMALL)
    pd.testing.assert_frame_equal(kept(found.path), kept(shared.path), atol=1e-2)


@pytest.mark.integration
def test_a_killed_search_ends_as_an_unbroken_one_and_covers_more_than_chance(tmp_path):
    common = ["env=DeceptiveMaze", "evaluations=2e4", "eval_episodes=1"]
    killed = [*common, "method=ns", "checkpoint_seconds=0.01", f"out={tmp_path}/killed"]
    with subprocess.Popen([sys.executable, "-m", "experiments.search", *killed]) as process:
        while len([*tmp_path.glob("killed/checkpoints/*.npz")]) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert search.main([f"resume={tmp_path}/killed", "checkpoint_seconds=60"]) == 0
    for method in ("ns", "random"):
        assert search.main([*common, f"method={method}", f"out={tmp_path}/{method}"]) == 0
    pd.testing.assert_frame_equal(kept(tmp_path / "killed"), kept(tmp_path / "ns"))
    ns, chance = (json.loads((tmp_path / m / "summary.json").read_text()) for m in ("ns", "random"))
    assert ns["coverage"] > 2 * chance["coverage"]
