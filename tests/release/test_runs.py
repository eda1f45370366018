"""Run directories, and what a user's script saved of a stable-baselines3 model."""

import pytest

import shaping
from experiments.plots import curves, reward_plots
from experiments.runs import load_reward
from tests.release import stored
from tests.release.checks import assert_holds, close_to, each, each_release

# How full a table is says nothing of what is paid, and a ratio of tiny variances is rounding.
UNCOMPARED = ("fill", "overflows", "explained_variance")
# NetHack reads the clock, so a seed does not give the same game on every day.
IN_ANY_GAME = ("step", "ppo/entropy", "ppo/weight_norm")


@each("runs")
def test_a_run_resumes_and_trains_as_it_did(fetch, name, case, monkeypatch):
    if name != "host":  # drawing takes longer than these runs
        monkeypatch.setattr(curves, "draw", lambda *_: None)
        monkeypatch.setattr(reward_plots, "draw", lambda *_: None)
    fetch(run := f"runs/{name}", *case["needs"])
    assert stored.command(["run", f"resume={run}", f"steps={case['steps']}"]) == 0
    rows = [{k: v for k, v in row.items() if not k.endswith(UNCOMPARED)} for row in case["metrics"]]
    found = stored.metrics(run)
    if name == "nethack":
        rows[-1] = {key: rows[-1][key] for key in IN_ANY_GAME}
        assert found[-1]["shaping/labels"] >= rows[-2]["shaping/labels"]
        assert found[-1]["reward/oni"] > 0
    assert_holds(found, rows, "metrics")


@each("runs", having="policies")
def test_policies_and_snapshots_act_as_they_did(fetch, name, case):
    fetch(f"runs/{name}")
    assert_holds({path: stored.behaviour(path) for path in case["policies"]}, case["policies"])


@each("runs", having="reward")
def test_a_learned_reward_pays_as_it_did(fetch, name, case):
    fetch(f"runs/{name}")
    reward = load_reward(f"runs/{name}")
    assert reward.gamma == pytest.approx(case["reward"]["gamma"], abs=1e-6)
    env = shaping.wrap(stored.hallway(), reward)
    assert stored.play(env, stored.TRIAL) == close_to(case["reward"]["paid"])


@each_release
def test_a_scripts_model_and_replay_buffer_load_and_learn_on(fetch, folder):
    fetch("script")
    assert_holds(stored.replayed(16), stored.expected(folder, "script"))
