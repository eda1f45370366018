"""Snapshots, heat maps, and stopping once solved."""

import numpy as np
import pytest
import yaml

import shaping
from experiments.plots.visits import Visits
from experiments.run import main
from experiments.runs import directories, load_policy
from experiments.trainer.snapshots import coverages
from tests.experiments.run_files import SMALL, interrupted, rows, summary

CORRIDOR = ["env=tests.toys:Corridor-v0", *SMALL]


@pytest.fixture(scope="module")
def curious(tmp_path_factory):
    out = tmp_path_factory.mktemp("curious") / "run"
    settings = ["shaping=first_visit", "task_weight=0", "steps=1280", "snapshots=4"]
    assert main([*CORRIDOR, *settings, "agent.learning_rate=0.01", f"out={out}"]) == 0
    return out


def actions(path):
    policy = load_policy(path)
    policy.reset(0)
    return [policy.act(cell % 4) for cell in range(200)]


def test_snapshots_are_evenly_spaced_and_each_has_its_coverage(curious):
    kept = summary(curious)["snapshots"]
    assert [snapshot["steps"] for snapshot in kept] == [320, 640, 960, 1280]
    assert kept[0]["coverage"] < kept[-1]["coverage"] <= 5
    assert not (curious / "visits.png").exists()


def test_a_reloaded_snapshot_reproduces_its_actions(curious):
    first, *_, last = (curious / snapshot["file"] for snapshot in summary(curious)["snapshots"])
    assert actions(last) == actions(curious) != actions(first)


def test_a_task_run_starts_from_the_widest_snapshot_with_a_new_critic(curious, tmp_path):
    frozen = ["agent.learning_rate=1e-12", "steps=64", "seed=9"]
    assert main([*CORRIDOR, *frozen, f"start={curious}", f"out={tmp_path}"]) == 0
    widest = curious / max(summary(curious)["snapshots"], key=lambda s: s["coverage"])["file"]
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["start"] == str(widest)
    assert actions(tmp_path) == actions(widest)
    weights = (
        directories.RunDirectory(tmp_path)
        .latest_checkpoint()
        .under("learner/weights/params/params")
    )
    assert abs(weights["value/kernel"]).max() < 1e-6


@pytest.mark.parametrize("other", ["agent.hidden=[8]", "agent.hidden=[64]", "agent.memory=4"])
def test_a_snapshot_that_does_not_fit_is_refused(curious, other, tmp_path, capsys):
    arguments = [*CORRIDOR, other, "agent.recurrence=4", f"start={curious}", f"out={tmp_path}/a"]
    assert main(arguments) == 1
    assert "does not fit this run" in capsys.readouterr().err
    assert not (tmp_path / "a").exists()


def test_coverage_rounds_floats_alike_for_all_snapshots():
    def walk(*places):
        return [(b"", np.array([x])) for x in places]

    assert coverages([[walk(0, 0.01, 0.02, 0.03)], [walk(-3, 0, 3, 3.01), walk(1)]]) == [1, 2]


@pytest.mark.parametrize(
    ("agent", "actor", "critic", "unlike"),
    [
        (SMALL[:3], "policy/kernel", "Torso_1/Dense_0/kernel", "agent.normalize_observations"),
        (["agent=sb3_a2c"], "action_net.weight", "value_net.weight", "agent.normalize"),
    ],
)
def test_a_start_takes_the_actor_and_its_statistics_alone(agent, actor, critic, unlike, tmp_path):
    def run(name, *settings):
        common = ["env=Pendulum-v1", "steps=1", "eval_episodes=1", "agent.learning_rate=1e-12"]
        return main([*common, *agent, *settings, f"out={tmp_path / name}"])

    assert run("a", "snapshots=1") == run("b", "seed=1", f"start={tmp_path / 'a'}") == 0
    assert run("c", f"{unlike}=false", f"start={tmp_path / 'a'}") == 1
    a, b = (directories.RunDirectory(tmp_path / name).latest_checkpoint().arrays for name in "ab")
    for part, kept in (actor, True), (critic, False):
        key = next(key for key in a if key.endswith(part) and "optimizer" not in key)
        assert np.allclose(a[key], b[key], atol=1e-6) == kept


def test_a_run_stops_once_solved_and_stays_stopped(tmp_path):
    arguments = [*CORRIDOR, "stop_at_success=0.9", "steps=1e5", "seeds=2", f"out={tmp_path}"]
    assert main(arguments) == 0
    steps = summary(tmp_path)["steps_by_seed"]
    assert max(steps) < 10**4
    assert summary(tmp_path / "seed-0")["solved"]
    assert summary(tmp_path)["success_rate"] > 0.8
    for path in tmp_path, tmp_path / "seed-0":
        assert main([f"resume={path}"]) == 0
    assert [int(rows(tmp_path / f"seed-{seed}")[-1]["step"]) for seed in (0, 1)] == steps
    assert main([f"resume={tmp_path}", "stop_at_success=null", f"steps={max(steps) + 64}"]) == 0
    assert summary(tmp_path / "seed-0")["steps"] == max(steps) + 64


@pytest.mark.integration
@pytest.mark.parametrize("how", [[], ["compiled=false"], ["agent=sb3_a2c"]])
def test_every_step_on_a_grid_is_counted_once_even_across_a_resume(how, tmp_path):
    small = SMALL[:3] if "agent=sb3_a2c" not in how else []
    arguments = ["env=MiniGrid-Empty-5x5-v0", "env.levels=4", "steps=4096", "eval_episodes=1"]
    interrupted([*arguments, *small, *how, f"out={tmp_path}"], after=1)
    assert main([f"resume={tmp_path}"]) == 0
    document = directories.RunDirectory(tmp_path).latest_checkpoint().document
    counts = np.sum(document["visits"]["counts"], axis=0)
    assert counts.sum() == counts[1:4, 1:4].sum() == document["steps"]
    assert counts[1:4, 1:4].all()
    assert (tmp_path / "visits.png").exists()


def test_visits_are_rows_by_columns_and_their_spans_merge():
    visits = Visits(4)
    for step in range(10):
        visits.add(step, np.array([[2, 0], [-1, -1]]))
    assert visits.document() == {"span": 2, "counts": [[[0, 0, 2]]] * 5}
    with pytest.raises(shaping.ShapingError, match="a column and a row"):
        visits.add(10, np.array([[0.5, 1]]))


def test_a_product_and_a_head_are_set_from_the_command_line_and_resume(tmp_path):
    settings = ["shaping=first_visit*count+rnd", "shaping.count.weight=2", "shaping.rnd.hidden=[]"]
    settings += [
        "agent.heads.rnd.gamma=0.9",
        "agent.heads.count*first_visit.episodic=false",
        "shaping.first_visit.key=null",
    ]
    assert main([*CORRIDOR, *settings, "steps=64", f"out={tmp_path}"]) == 0
    assert main([f"resume={tmp_path}", "steps=128"]) == 0
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert config["agent"]["heads"] == {
        "rnd": {"gamma": 0.9, "episodic": False},
        "count*first_visit": {"gamma": 0.99, "episodic": False},
    }
    assert config["shaping"]["count"]["weight"] == 2
    assert all(float(row["reward/count*first_visit"]) for row in rows(tmp_path))
    assert load_policy(tmp_path).act(0) in (0, 1)


@pytest.mark.parametrize("env", ["Corridor-v0", "JaxCorridor"])
def test_the_run_warns_of_a_wage_for_stalling(env, tmp_path, monkeypatch):
    monkeypatch.setattr("shaping.runtime.bonus_scale.PERIOD", 256)
    arguments = [f"env=tests.toys:{env}", "shaping=tests.toys:Wage", "shaping.weight=0.05"]
    with pytest.warns(UserWarning, match="'wage' may make stalling better"):
        assert main([*arguments, *SMALL, "steps=512", f"out={tmp_path}"]) == 0
