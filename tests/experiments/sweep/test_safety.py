"""Ties, decimal commas, passwords, changed environments and network file systems."""

import collections
import sys
from types import SimpleNamespace

import optuna
import psutil
import pytest

from experiments.sweep import main
from experiments.sweep import trials as worker_side
from experiments.sweep.folder import Folder, default_path
from experiments.sweep.space import Space
from experiments.sweep.winner import Winner
from experiments.workers import pool
from shaping import ShapingError
from tests.experiments.run_files import summary
from tests.experiments.sweep.sweeps import InThisProcess, trials


class ScoresNothing(InThisProcess):
    def call(self, function, *arguments):
        if function is worker_side.explored:
            return collections.defaultdict(lambda: worker_side.Explored(1, task_paid=True))
        return dict.fromkeys(arguments[0], 0.0) if function is worker_side.evaluate else {}


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "LocalWorker", ScoresNothing)
    monkeypatch.setattr(Folder, "draw", lambda *_: None)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_task", raising=False)
    (tmp_path / "own_task.py").write_text("from tests.toys import JaxCorridor\n")
    task = "env=own_task:JaxCorridor", "shaping=tests.toys:Wage", "confirm=0"
    return lambda *more: main([*task, f"out={tmp_path / 'a'}", *more])


def test_a_flat_sweep_has_no_winner_and_ends_when_its_environment_changes(sweep, tmp_path, capsys):
    assert sweep("shaping.weight=interval(0,1)", "trials=2") == 0
    assert "There is no winner" in capsys.readouterr().out
    found = summary(tmp_path / "a")
    assert (found["best_trial"], found["tied_trials"]) == (None, [0, 1])
    (tmp_path / "own_task.py").write_text("from tests.toys import JaxCorridor\nLONGER = 1\n")
    assert sweep("shaping.weight=interval(0,1)", "trials=3") == 1
    assert "The module own_task has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("results", "best", "tied"),
    [
        ([(0, 0.3), (1, 0.1 + 0.2)], None, [0, 1]),
        ([(0, 0.0), (1, 1.0), (2, 1.0)], 1, [1, 2]),
        ([(0, 1.0), (0, 1.0)], 0, []),
        ([(0, 1e-9), (1, 2e-9)], 1, []),
    ],
)
def test_a_tie_takes_other_settings_and_the_same_value(results, best, tied):
    study = optuna.create_study(direction="maximize")
    for x, value in results:
        study.enqueue_trial({"x": x})
        (trial := study.ask()).suggest_int("x", 0, 9)
        study.tell(trial, value)
    found = Winner.of(study).summary()
    assert (found["best_trial"], found["tied_trials"]) == (best, tied)


def test_the_search_follows_coverage_while_the_task_never_pays(sweep, tmp_path, monkeypatch):
    class CoversMostAtZero(ScoresNothing):
        def call(self, function, *arguments):
            if function is worker_side.begin:
                self.weights = {n: own["shaping.weight"] for n, own in arguments[0].items()}
            if function is worker_side.explored:
                return {n: worker_side.Explored(100 - w, False) for n, w in self.weights.items()}
            return super().call(function, *arguments)

    monkeypatch.setattr(pool, "LocalWorker", CoversMostAtZero)
    assert sweep("shaping.weight=interval(0,100)", "first.shaping.weight=90", "trials=24") == 0
    weights = trials(tmp_path / "a")["params_shaping.weight"]
    assert weights[12:].median() < 20
    assert summary(tmp_path / "a")["best_trial"] == weights.idxmin()


def test_a_decimal_comma_is_refused_only_where_it_is_ambiguous(sweep, tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("shaping:\n  weight: 0,1\n")
    assert sweep(f"config={tmp_path / 'a.yaml'}") == 1
    assert "Write 0.1 or choice(0,1)." in capsys.readouterr().err
    assert sweep("shaping.weight=0,05") == 1
    assert "Write 0.05 or" in capsys.readouterr().err
    choices = {"task_weight": "0,1", "agent.epochs": "2,4"}
    space = Space.of({"env": "tests.toys:JaxCorridor", **choices}, from_file=["agent.epochs"])
    assert space.searched == {"none": choices}


def test_on_a_network_file_system_sqlite_writes_only_a_local_copy(sweep, tmp_path, monkeypatch):
    mounts = [("/", "ext4"), (str(tmp_path.resolve()), "nfs4")]
    mounts = [SimpleNamespace(mountpoint=at, fstype=kind, opts="rw") for at, kind in mounts]
    connect, opened = Folder._connect, []
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    monkeypatch.setattr(Folder, "_connect", lambda f, url: opened.append(url) or connect(f, url))
    for count in 1, 2:
        assert sweep("shaping.weight=interval(0,1)", f"trials={count}") == 0
    assert {str(tmp_path) in url.database for url in opened} == {False}
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/a/study.db")
    assert [trial.value for trial in study.trials] == [0, 0]


def test_a_password_reaches_no_folder_name_and_no_message(tmp_path, monkeypatch):
    def echo(url, **_):
        raise TypeError(f"cannot use {url}")

    assert default_path({}, "mysql://me:one@db/x") == default_path({}, "mysql://me:two@db/x")
    monkeypatch.setattr(optuna.storages, "RDBStorage", echo)
    for url in "mysql://me:se%2Fcret@db/x", "mysql://db/x?passwd=secret", "mysql://me:s@cret@db/x":
        with pytest.raises(ShapingError) as raised:
            Folder(tmp_path, url).open({}, None)
        assert "cret" not in str(raised.value)
