"""The folders of a sweep, a benchmark, a design, an audit and a judge's check."""

import json
from pathlib import Path

import pandas as pd
import pytest

from experiments.cli import config_files
from experiments.plots import style
from experiments.runs import run_config
from experiments.sweep.folder import Folder
from experiments.trainer import training
from experiments.workers import pool
from shaping.judges import caption_files
from tests.experiments.sweep.sweeps import InThisProcess
from tests.release import stored
from tests.release.checks import assert_holds, each_release

pytestmark = each_release


@pytest.fixture
def again(folder, fetch, server, monkeypatch):
    """Return a function that repeats a stored command. It draws nothing, and starts no process."""
    monkeypatch.setattr(pool, "LocalWorker", InThisProcess)
    monkeypatch.setattr(Folder, "draw", lambda *_: None)
    monkeypatch.setattr(style, "save", lambda *_: None)
    lines = stored.expected(folder, "commands")
    return lambda name, *more: stored.command([*lines[name], *more], server.url)


@pytest.fixture
def nothing_trains(monkeypatch):
    started = []
    monkeypatch.setattr(
        run_config.ResolvedConfig, "start_agent", lambda *plan: started.append(plan)
    )
    monkeypatch.setattr(training.Trainer, "train", lambda *trainer: started.append(trainer))
    yield
    assert not started


def read(path):
    return json.loads(Path(path).read_bytes())


def test_a_finished_sweep_is_found_again_and_keeps_its_winner(fetch, again, nothing_trains):
    fetch("sweeps")
    (sweep,) = Path("sweeps").iterdir()
    summary, winner = read(sweep / "summary.json"), config_files.read(sweep / "best.yaml")
    plan = run_config.resolve(run_config.compose(winner))
    assert plan.shaper.weight == summary["best"]["shaping.weight"]

    if len({*(trials := pd.read_csv(sweep / "trials.csv"))["value"]}) == 1:  # a tie is named so
        summary |= {"best_trial": None, "tied_trials": trials["number"].tolist()}
    (sweep / "summary.json").unlink()
    assert again("sweep", "trials=2") == 0
    assert [*Path("sweeps").iterdir()] == [sweep]
    assert_holds(read(sweep / "summary.json"), _unversioned(summary))
    assert_holds(config_files.read(sweep / "best.yaml"), winner)


def test_a_sweep_goes_on_after_its_trials(fetch, again):
    fetch("sweeps")
    (file,) = Path("sweeps").glob("*/trials.csv")
    columns = ["number", "value", "params_shaping.weight", "datetime_complete", "state"]
    before = pd.read_csv(file)[columns]
    assert again("sweep", "trials=3") == 0
    after = pd.read_csv(file)[columns]
    pd.testing.assert_frame_equal(after[:2], before, check_dtype=False)
    assert after["state"].tolist() == ["COMPLETE"] * 3


@pytest.mark.parametrize("kept", ["the table", "the runs"])
def test_a_benchmark_knows_its_finished_work(fetch, again, nothing_trains, kept):
    fetch("benchmark" if kept == "the runs" else "benchmark/results.csv")
    file = Path("benchmark/results.csv")
    columns = ["task", "method", "seed", "steps", "task_return"]
    before = pd.read_csv(file)[columns]
    if kept == "the runs":  # as if it had been stopped before it noted them
        file.write_text(file.read_text().partition("\n")[0])
    assert again("benchmark") == 0
    after = pd.read_csv(file)[columns].drop_duplicates(ignore_index=True)
    pd.testing.assert_frame_equal(after, before, check_dtype=False)


def test_a_design_concludes_without_asking_or_training_again(fetch, again, nothing_trains, server):
    fetch("design")
    summary, best = read("design/summary.json"), Path("design/best.py").read_text()
    Path("design/summary.json").unlink()
    Path("design/best.py").unlink()
    assert again("design") == 0
    assert not server.requests
    assert Path("design/best.py").read_text() == best
    assert_holds(read("design/summary.json"), _unversioned(summary))


def test_an_audit_has_the_fields_and_the_findings_that_it_had(folder, again):
    before = read(folder / "audit" / "audit.json")
    assert again("audit") == 3
    after = read("audit/audit.json")
    assert before.keys() <= after.keys()
    assert_holds(after, {key: before[key] for key in ("ok", "task", "reward", "gamma")})
    findings = {(finding["kind"], finding["severity"]): finding for finding in after["findings"]}
    assert before["findings"]
    for finding in before["findings"]:
        assert finding.keys() <= findings[finding["kind"], finding["severity"]].keys()


def test_a_judges_check_has_the_summary_and_the_scores_that_it_had(folder, fetch, again):
    fetch("labels/corrections.csv")
    before = _unversioned(read(folder / "judged" / "summary.json"))
    assert again("judge") == 0
    after = read("judged/summary.json")
    assert before.keys() <= after.keys()
    assert_holds(after, {key: value for key, value in before.items() if "second" not in key})
    sheets = [place / "judged" / "scores.csv" for place in (folder, Path())]
    assert caption_files.read(sheets[0]) == caption_files.read(sheets[1])
    assert_holds(*(pd.read_csv(sheet).to_dict("list") for sheet in reversed(sheets)))


def _unversioned(summary):
    """Leave out the format's number, which may rise."""
    return {key: value for key, value in summary.items() if key != "format"}
