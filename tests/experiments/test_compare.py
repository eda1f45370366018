"""Comparisons and effects, on run directories whose results are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.analysis.effects import Effect
from experiments.compare import main
from experiments.plots.curves import shares
from experiments.runs.directories import RunDirectory
from tests.experiments.run_files import summary


@pytest.fixture
def store(tmp_path):
    def run(name, task_return, seed=0, env="Maze", shaping="none", gamma=0.99, **settings):
        (directory := RunDirectory(tmp_path / "runs" / name)).path.mkdir(parents=True)
        groups = {"env": {"name": env}, "shaping": {"name": shaping} | settings}
        directory.write_config(groups | {"agent": {"name": "ppo", "gamma": gamma}, "seed": seed})
        (directory.path / "metrics.csv").write_text("step,episodes,episode/task_return\n9,1,0\n")
        if task_return is not None:
            directory.summary_file.write_text(json.dumps({"steps": 9, "task_return": task_return}))
        return directory.path

    return run


def compared(tmp_path):
    assert main([str(tmp_path / "runs"), f"out={tmp_path / 'out'}"]) == 0
    tasks = summary(tmp_path / "out")["tasks"]
    return {task: {row["group"]: row for row in rows} for task, rows in tasks.items()}


def test_runs_are_grouped_by_what_differs_and_tasks_stay_apart(store, tmp_path):
    for seed, result in enumerate([1, 2, 6]):
        store(f"a{seed}", result, seed, shaping="rnd", weight=1, window=5)
        store(f"z{seed}", 2, seed)
    store("b", 7, shaping="rnd", weight=2, window=5)
    store("c", 100, env="Other", gamma=0.5)
    found = compared(tmp_path)
    assert {task: list(groups) for task, groups in found.items()} == {
        "Maze": ["none", "rnd shaping.weight=1", "rnd shaping.weight=2"],
        "Other": ["none"],
    }
    row = found["Maze"]["rnd shaping.weight=1"]
    low, high = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert (row["task_return_low"], row["task_return_high"]) == pytest.approx((low, high))
    assert (row["seeds"], row["task_return"], row["chance_of_beating"]) == (3, 3, 0.5)
    assert compared(tmp_path) == found


def test_a_label_leaves_out_the_defaults_of_a_guard(store, tmp_path):
    store("a", 1, shaping="rnd")
    store("b", 1, shaping="rnd", anneal={"weight": 1.0, "until": 9, "half_life": None})
    store("c", 1, shaping="rnd", invariant={"delay": 1})
    labels = ["rnd", "rnd shaping.anneal.until=9", "rnd shaping.invariant=true"]
    assert list(compared(tmp_path)["Maze"]) == labels


def test_edited_code_is_another_group(store, tmp_path):
    for seed in range(3):
        settings = {"shaping.name": {"code": {"mine:reward": str(seed // 2)}, "files": {}}}
        record = json.dumps({"format": 1, "settings": settings, "suspects": []})
        (store(str(seed), 1, seed, shaping="mine:reward") / "code.json").write_text(record)
    groups = compared(tmp_path)["Maze"]
    assert [row["seeds"] for row in groups.values()] == [2, 1]
    assert all("shaping.code_version=" in label for label in groups)


def test_repeats_and_unfinished_runs_are_no_evidence(store, tmp_path):
    store("a", 1), store("copy", 1), store("b", 3, seed=1), store("cut", None, seed=2)
    with pytest.warns(UserWarning, match="repeats|not finished") as caught:
        row = compared(tmp_path)["Maze"]["none"]
    assert (len(caught), row["seeds"], row["task_return"]) == (2, 2, 2)


def test_names_stay_text(store, tmp_path):
    store("a", 1, env="=1+1", shaping="_$\\x$|`<b>")
    compared(tmp_path)
    assert "| `` _$\\x$\\|`<b> `` |" in (tmp_path / "out" / "report.md").read_text()
    assert pd.read_csv(tmp_path / "out" / "table.csv")["task"][0] != "=1+1"


def test_nothing_else_is_overwritten(store, tmp_path, capsys):
    run = store("a", 1)
    assert main([str(run), f"out={run}"]) == main([str(tmp_path / "typo")]) == 1
    assert "holds no run" in capsys.readouterr().err
    assert summary(run)["task_return"] == 1


@pytest.mark.parametrize(
    ("without", "verdict"),
    [
        ([0, 11, 19], "does nothing"),
        ([-8, 1, 10], "helps"),
        ([9, 20, 31], "harms"),
        ([20, 0, 10], "unclear"),
    ],
)
def test_an_effect_is_the_paired_difference(without, verdict):
    whole, without = np.array([0.0, 10, 20]), np.array(without, float)
    effect = Effect.of(whole, without, span=10)
    assert effect[1:3] == pytest.approx(stats.ttest_rel(whole, without).confidence_interval())
    assert (effect.effect, effect.verdict) == (pytest.approx(np.mean(whole - without)), verdict)


def test_a_share_keeps_its_sign_and_counts_the_task_as_weighted():
    rewards = {"task": [10.0], "a": [2.0], "b": [-1.0], "total": [2.0]}
    found = shares(pd.DataFrame(rewards).add_prefix("reward/"))
    assert found.iloc[0].to_dict() == {"task": 0.25, "a": 0.5, "b": -0.25}


@pytest.mark.parametrize(("other", "shown"), [(2 / 3, "0.333"), (0.3333, repr(1 / 3))])
def test_a_swept_number_is_rounded_unless_two_groups_would_then_look_alike(
    store, tmp_path, other, shown
):
    store("a", 1, shaping="rnd", weight=1 / 3)
    store("b", 2, shaping="rnd", weight=other + 1e-12)
    assert next(iter(compared(tmp_path)["Maze"])) == f"rnd shaping.weight={shown}"
