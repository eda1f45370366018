import csv

import numpy as np

from experiments.analysis import estimates
from experiments.benchmark import results
from experiments.benchmark.report import SuiteReport
from experiments.benchmark.suites import Task

ROW = {"task": "A", "seed": 1, "steps": 8, "task_return": 1 / 3, "arguments": "{}"}


def test_a_run_ties_with_its_own_stored_result(tmp_path):
    results.write(tmp_path / "a.csv", results.table([ROW]))
    (stored,) = results.read(tmp_path / "a.csv")
    assert stored["task_return"] != 1 / 3
    chance = estimates.improvement([np.array([1 / 3])], [np.array([stored["task_return"]])])
    assert chance.value == 0.5


def test_a_methods_name_stays_text_in_the_sheet_and_in_the_report(tmp_path):
    table = results.table([ROW | {"method": (name := "run:a|`b`;=1+1")}])
    results.write(tmp_path / "a.csv", table)
    assert results.read(tmp_path / "a.csv")[0]["method"] == name
    assert f'"{name}"' in (tmp_path / "a.csv").read_text()
    results.write(tmp_path / "a.csv", table.assign(method="=1+1"))
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1][1] == "'=1+1"
    report = SuiteReport({"A": Task("", "task_return")}, {name: {"A": table}})
    assert report.by_task().endswith("| `` run:a\\|`b`;=1+1 `` | 0.33 (0 of 1) |")
