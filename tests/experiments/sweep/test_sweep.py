import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import optuna
import psutil
import pytest

from experiments import run
from experiments.cli import config_files
from experiments.runs import directories, run_config
from experiments.sweep import main
from experiments.sweep import trials as worker_side
from experiments.workers import pool
from experiments.workers.worker import WorkerLost
from tests.experiments.run_files import SMALL, contents, rows, summary
from tests.experiments.sweep.sweeps import RUN, SWEEP, InThisProcess, assert_all_ended, trials
from tests.toys import wait_for

POOR = [*SWEEP, "first.shaping.weight=3", "trials=12", "confirm=2"]


@pytest.fixture
def sweep(monkeypatch, tmp_path):
    """Without a worker's process, which would take most of the time."""
    monkeypatch.setattr(pool, "LocalWorker", InThisProcess)
    return lambda *arguments: main([*arguments, "confirm=0", f"out={tmp_path}"])


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "50% done?"
    assert main([*POOR, f"out={path}"]) == 0
    return path


def test_from_a_poor_weight_it_finds_one_that_solves_the_task_on_fresh_seeds(swept):
    table, results = trials(swept), summary(swept)
    assert_all_ended(swept, 12)
    assert (table["params_shaping.weight"][0], table["value"][0]) == (3, pytest.approx(0, abs=0.1))
    assert results["success_rate_by_seed"] == [1, 1]
    assert summary(swept / results["run"])["seeds"] == [102, 103]
    assert all((swept / f"{name}.png").stat().st_size > 5000 for name in ("history", "importances"))


def test_the_best_settings_go_straight_into_a_run_which_repeats_the_trial(swept, tmp_path):
    typed = [f"config={swept / 'best.yaml'}", "seed=100", "seeds=2", "eval_episodes=1"]
    assert run.main([*typed, f"out={tmp_path}"]) == 0
    config, results = directories.RunDirectory(tmp_path).read_config(), summary(swept)
    assert config["shaping"]["weight"] == results["best"]["shaping.weight"]
    assert config["eval_episodes"] == 1
    shutil.copy(swept / "study.db", tmp_path)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/study.db")
    means = []
    for seed in 100, 101:
        span = [
            (float(r["episode/task_return"]), int(r["episodes"]))
            for r in rows(tmp_path / f"seed-{seed}")[:2]
        ]
        means.append(sum(mean * count for mean, count in span) / sum(count for _, count in span))
    assert study.best_trial.intermediate_values[0] == pytest.approx(sum(means) / 2)


@pytest.mark.parametrize(
    ("change", "was"),
    [
        ("env=GridWorld", "env=tests.toys:JaxCorridor"),
        ("shaping.weight=interval(0,3)", "shaping.weight=interval(-1,3)"),
        ("objective=area", "objective=final"),
        ("agent.gamma=0.9", "no agent.gamma"),
        ("storage=sqlite://", "no storage"),
    ],
)
def test_another_task_space_or_objective_is_refused(swept, change, was, capsys):
    before = contents(swept)
    others = [a for a in POOR if a.partition("=")[0] != change.partition("=")[0]]
    assert main([*others, change, f"out={swept}"]) == 1
    assert f"holds a sweep with {was}." in capsys.readouterr().err
    assert contents(swept) == before


def test_a_study_that_minimises_or_is_gone_is_refused(swept, tmp_path, capsys):
    shutil.copytree(swept, tmp_path / "a")
    with sqlite3.connect(tmp_path / "a/study.db") as database:
        database.execute("UPDATE study_directions SET direction = 'MINIMIZE'")
    assert main([*POOR, f"out={tmp_path / 'a'}"]) == 1
    assert "does not maximise" in capsys.readouterr().err
    (tmp_path / "a/study.db").unlink()
    assert main([*POOR, f"out={tmp_path / 'a'}"]) == 1
    assert "has lost the study" in capsys.readouterr().err


def test_trials_that_are_mapped_together_get_their_own_results(sweep, tmp_path):
    choice = "shaping.weight=choice(0,3,1e38)"
    assert sweep(*RUN, choice, "trials=9", "at_once=3", "seeds=1", "prune=false") == 0
    table = trials(tmp_path).set_index("params_shaping.weight")
    assert set(table["value"][[0]]) == {1}
    assert table["value"][[3]].max() < 0.2
    assert set(table["state"][[1e38]]) == {"FAIL"}
    assert "at step 128" in table["user_attrs_failure"][[1e38]].iloc[0]


def test_a_trial_behind_the_median_is_pruned_and_counts(sweep, tmp_path):
    assert sweep(*RUN, "shaping.weight=interval(-1,1)", "trials=14") == 0
    table = trials(tmp_path)
    stalling = table[5:][table["params_shaping.weight"][5:] > 0.3]
    assert (len(table), set(stalling["state"])) == (14, {"PRUNED"})


def test_values_that_were_tried_are_not_trained_again(sweep, tmp_path):
    assert sweep(*RUN, "shaping.weight=choice(0)", "trials=2") == 0
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/study.db")
    assert [(t.value, len(t.intermediate_values)) for t in study.trials] == [(1, 10), (1, 0)]


def test_the_area_is_the_mean_of_the_curve_on_a_host_task(sweep, tmp_path):
    host = ["env=tests.toys:Corridor-v0", *SMALL, "steps=640", "shaping=none,tests.toys:Wage"]
    assert sweep(*host, "trials=2", "seeds=1", "objective=area", "task_weight=5") == 0
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/study.db")
    assert [trial.params["shaping"] for trial in study.trials] == ["none", "tests.toys:Wage"]
    for trial in study.trials:
        assert 0 < trial.value == pytest.approx(sum(trial.intermediate_values.values()) / 10)
        assert trial.value <= 1


def test_without_out_the_same_command_goes_on_but_not_after_the_code_has_changed(
    sweep, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (code := tmp_path / "tuned.py").write_text("from tests.toys import Wage\n")
    typed = [*(a.replace("tests.toys:Wage", "tuned:Wage") for a in SWEEP), "confirm=0"]
    for count in 1, 2:
        assert main([*typed, f"trials={count}"]) == 0
        (folder,) = tmp_path.glob("sweeps/*")
        assert_all_ended(folder, count)
    code.write_text("from tests.toys import Wage\nMORE = 1\n")
    assert main([*typed, "trials=3"]) == 1
    assert "code has changed" in capsys.readouterr().err


def test_if_every_trial_fails_it_stops_early_with_the_cause(sweep, tmp_path, capsys):
    assert sweep(*SWEEP, "env.nan_at=3", "trials=50") == 1
    assert "All 5 trials failed. The last: The agent's ppo/" in capsys.readouterr().err
    assert trials(tmp_path)["state"].tolist() == ["FAIL"] * 5


def test_a_trial_that_kills_each_worker_fails_alone(sweep, tmp_path, monkeypatch):
    def call(self, function, *arguments):
        if function is worker_side.begin and 1 in arguments[0]:
            raise WorkerLost
        return function(*arguments)

    monkeypatch.setattr(InThisProcess, "call", call)
    assert sweep(*SWEEP, "trials=3") == 0
    assert trials(tmp_path)["state"].tolist() == ["COMPLETE", "FAIL", "COMPLETE"]


@pytest.mark.integration
def test_after_a_worker_and_then_the_sweep_are_killed_the_same_command_loses_no_trial(tmp_path):
    arguments = [a for a in SWEEP if not a.startswith("steps")]
    arguments += ["steps=3e4", "trials=8", "workers=2", "confirm=0", f"out={tmp_path}"]
    command = [sys.executable, "-m", "experiments.sweep", *arguments]
    process = psutil.Popen(command, cwd=Path(__file__).parents[3])

    def workers():
        everyone = psutil.process_iter(["ppid", "cmdline"], ad_value=[])  # survives their deaths
        children = [p for p in everyone if p.info["ppid"] == process.pid]
        return [c for c in children if "spawn_main" in " ".join(c.info["cmdline"])]

    try:
        wait_for((tmp_path / "trials.csv").exists, 300)
        (killed := workers()[0]).kill()
        wait_for(lambda: len(set(workers()) - {killed}) == 2)
        orphans = workers()
    finally:
        process.kill()
        process.wait()
    wait_for(lambda: all(not p.is_running() or p.status() == "zombie" for p in orphans))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/study.db")
    before = study.trials
    assert any(trial.state.name == "RUNNING" for trial in before)
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
    assert_all_ended(tmp_path, 8)
    assert all(old.params.items() <= study.trials[old.number].params.items() for old in before)


def test_a_storage_that_cannot_be_opened_leaves_no_sweep_and_shows_no_password(
    sweep, tmp_path, capsys
):
    assert sweep(*SWEEP, "storage=nosuchdatabase://me:secret@/studies?password=secret") == 1
    error = capsys.readouterr().err
    assert "Cannot open nosuchdatabase://me@/studies." in error
    assert "secret" not in error
    assert not contents(tmp_path)


@pytest.mark.skipif("TEST_STORAGE" not in os.environ, reason="set TEST_STORAGE to a server's URL")
def test_a_database_server_holds_the_study(sweep, tmp_path):
    url = os.environ["TEST_STORAGE"]
    for count in 2, 4:
        assert sweep(*SWEEP, f"storage={url}", f"trials={count}") == 0
        assert_all_ended(tmp_path, count)
    (name,) = [
        n for n in optuna.get_all_study_names(url) if n in (tmp_path / "sweep.yaml").read_text()
    ]
    assert len(optuna.load_study(study_name=name, storage=url).trials) == 4
    assert not (tmp_path / "study.db").exists()
    optuna.delete_study(study_name=name, storage=url)


@pytest.mark.slow
def test_the_dashboard_opens_the_study(swept, tmp_path):
    from wsgiref.util import setup_testing_defaults

    from optuna_dashboard import wsgi

    shutil.copy(swept / "study.db", tmp_path)
    setup_testing_defaults(request := {"PATH_INFO": "/api/studies/1"})
    page = json.loads(b"".join(wsgi(f"sqlite:///{tmp_path}/study.db")(request, lambda *_: None)))
    assert len(page["trials"]) == 12


def test_best_yaml_holds_each_value_as_it_was(tmp_path):
    settings = {
        "env": "A",
        "env.Size": "12",
        "shaping": "oni",
        "shaping.goal": "${x}: 1e3, é",
        "steps": 1e5,
    }
    settings |= {"shaping.weight": 1e-5, "shaping.half_life": None, "agent.hidden": [8, 8]}
    config_files.write(tmp_path / "best.yaml", settings)
    assert run_config.as_data(config_files.read(tmp_path / "best.yaml")) == settings
