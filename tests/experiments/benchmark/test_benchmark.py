import shutil
import sys

import pandas as pd
import pytest

from experiments.benchmark import main, results
from experiments.benchmark.plan import Plan
from experiments.benchmark.suites import SUITES, Task
from experiments.cli import config_files
from experiments.runs import directories, run_config
from experiments.workers import pool
from tests.experiments.run_files import SMALL, contents, summary
from tests.experiments.sweep.sweeps import InThisProcess

PART = ["suite=control", "tasks=[GridWorld]", "methods=[none]", "seeds=2", *SMALL, "steps=256"]
OWN = ["shaping=tests.toys:Wage", "shaping.weight=0.5"]


@pytest.fixture(scope="module", autouse=True)
def _no_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "LocalWorker", InThisProcess)
        yield


@pytest.fixture(scope="module")
def done(tmp_path_factory, _no_processes):
    path = tmp_path_factory.mktemp("benchmark")
    assert main([*PART, *OWN, f"out={path}"]) == 0
    return path


def test_a_shaper_of_the_users_joins_and_each_row_is_its_runs_unshaped_result(done):
    table = pd.read_csv(done / "results.csv")
    assert table["method"].tolist() == ["none"] * 2 + ["tests.toys:Wage"] * 2
    (run,) = done.glob("runs/GridWorld/tests*/seed-2")
    assert table["task_return"].iloc[3] == pytest.approx(summary(run)["task_return"])
    score = (table["task_return"][:2].mean() + 5) / 104
    assert f"| `none` | 2 | {score:.2f} (" in (done / "report.md").read_text()
    assert (done / "report.pdf").read_bytes().startswith(b"%PDF")


def test_what_is_finished_or_reused_is_not_run_again(done, tmp_path, capsys):
    before = contents(done / "runs"), (done / "report.md").read_text()
    assert main([*PART, *OWN, f"out={done}"]) == 0
    assert "0 of 4 runs are left" in capsys.readouterr().out
    assert (contents(done / "runs"), (done / "report.md").read_text()) == before
    more = [a for a in PART if a != "seeds=2"]
    assert main([*more, "seeds=3", f"reuse={done / 'results.csv'}", f"out={tmp_path}"]) == 0
    assert [path.name for path in tmp_path.glob("runs/*/*/seed-?")] == ["seed-3"]


def test_a_run_that_fails_is_left_out_and_the_rest_are_reported(done, tmp_path, capsys):
    broken = ["shaping=tests.toys:Wage", "shaping.weight=1e38"]
    assert main([*PART, *broken, f"reuse={done / 'results.csv'}", f"out={tmp_path}"]) == 1
    assert "on GridWorld, seed 2, failed" in capsys.readouterr().err
    report = (tmp_path / "report.md").read_text()
    assert "| `tests.toys:Wage` | no run |" in report
    assert "left out: 2" in report


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("suite=contrl", "control"),
        ("agent.gama=0.9", "agent.gamma"),
        ("shaping.weight=1", "Set shaping"),
        ("env=CartPole", "setting"),
    ],
)
def test_a_mistake_is_refused_before_any_run(change, message, tmp_path, capsys):
    others = [a for a in PART if a.partition("=")[0] != change.partition("=")[0]]
    assert main([*others, change, f"out={tmp_path}"]) == 1
    assert message in capsys.readouterr().err
    assert not contents(tmp_path)


def test_a_damaged_or_later_table_is_refused_and_kept(done, tmp_path, capsys):
    file = shutil.copy(done / "results.csv", tmp_path / "results.csv")
    table = pd.read_csv(file)
    cases = {"commas between": table.to_csv(sep=";"), "format 2": table.assign(format=2).to_csv()}
    for message, text in cases.items():
        file.write_text(text)
        assert main([*PART, f"out={tmp_path}"]) == 1
        assert message in capsys.readouterr().err
        assert file.read_text() == text


def test_an_edited_shaper_runs_again_though_a_start_was_cut_short(done, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    typed = [*PART, "shaping=mine:Mine", f"reuse={done / 'results.csv'}", f"out={tmp_path / 'a'}"]
    for weight, status in ("1e38", 1), ("0.125", 0):
        source = f"from tests.toys import Wage\nclass Mine(Wage):\n    weight: float = {weight}\n"
        (tmp_path / "mine.py").write_text(source)
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        assert main(typed) == status
    (finished,) = tmp_path.glob("a/runs/*/*/seed-2/summary.json")
    for file in finished, finished.with_name("config.yaml"):
        file.unlink()
    shutil.copy(done / "results.csv", tmp_path / "a")
    assert main(typed) == 0
    assert finished.exists()


def test_a_sweeps_winner_joins_with_its_learner_on_the_suites_task(done, tmp_path):
    best = {"env": "CartPole", "steps": 1e9, "shaping": "tests.toys:Wage", "task_weight": 0}
    config_files.write(tmp_path / "best.yaml", best | {"agent.learning_rate": 0.125})
    typed = [f"config={tmp_path / 'best.yaml'}", f"reuse={done / 'results.csv'}"]
    assert main([*PART, *typed, f"out={tmp_path / 'a'}"]) == 0
    (run,) = tmp_path.glob("a/runs/GridWorld/*/seed-1")
    config = directories.RunDirectory(run).read_config()
    assert (config["steps"], config["task_weight"]) == (256, 0)
    assert config["agent"]["learning_rate"] == 0.125


def test_a_task_is_solved_by_many_episodes_and_not_by_a_lucky_first_one():
    rows = [(1, 1, 10), (2, 0, None), (3, 19, -10), (4, 17, 10), (5, 2, 10), (6, 40, 10)]
    metrics = pd.DataFrame(rows, columns=["step", "episodes", "episode/task_return"])
    task = Task("", "task_return", -10, 10)
    assert results.steps_to_solve(task, metrics, num_envs=1) == 5
    assert results.steps_to_solve(task, metrics, num_envs=16) == 6
    assert results.steps_to_solve(task, metrics[:4], num_envs=1) is None


@pytest.mark.integration
@pytest.mark.parametrize("size", ["small", "full"])
@pytest.mark.parametrize("suite", SUITES)
def test_each_run_of_each_suite_has_valid_settings(suite, size):
    plan = Plan.of(SUITES[suite][size]._replace(seeds=range(1)))
    for job in plan.jobs():
        assert run_config.resolve(run_config.compose(job.arguments)).settings.steps >= 1e4
