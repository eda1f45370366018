"""What a run and a sweep say of a task that does not pay."""

import numpy as np
import pandas as pd
import pytest

from experiments import sweep, visits
from experiments.diagnosis.findings import findings
from experiments.run import main
from experiments.runs import directories, run_config
from experiments.sweep.folder import Folder
from experiments.workers import pool
from tests.experiments.run_files import SMALL, interrupted, rows, summary
from tests.experiments.sweep.sweeps import InThisProcess, trials

STEPS = np.arange(1, 31) * 1000
CAR = ["env=MountainCar-v0", "env.max_episode_steps=30", "eval_episodes=1"]


@pytest.fixture
def found():
    def of(shaping, has_paid, **columns):
        config = run_config.resolve(run_config.compose({"env": "CartPole-v1", "shaping": shaping}))
        metrics = {"step": STEPS, "episodes": 20, "coverage": STEPS, "reward/task": 0.0}
        return findings(config, pd.DataFrame(metrics | columns), has_paid, best_reward=1)

    return of


def test_growing_coverage_asks_for_steps_and_stalled_coverage_for_another_method(found):
    (text,) = found("none", False).values()
    assert text.endswith("so try more steps. Try shaping=auto.")
    stalled = found("rnd", False, coverage=STEPS.clip(max=7000))
    assert "more steps" not in stalled["never_paid"]
    assert "stalled since step 7,000" in stalled["stalled"]


@pytest.mark.parametrize(("success", "faults"), [(0.02, ["stalled"]), (0.9, [])])
def test_coverage_may_stall_once_the_task_is_solved(found, success, faults):
    assert list(found("none", True, coverage=50, **{"episode/success": success})) == faults


def test_a_bonus_dominates_by_what_it_pays_at_the_end(found):
    assert not found("rnd", True, **{"reward/rnd": np.where(STEPS < 20_000, 1, 0.03)})
    (text,) = found("rnd", True, **{"reward/rnd": 0.1}).values()
    assert "worth 5 over 50 steps, and the task at most 1." in text


@pytest.mark.parametrize(
    "how",
    [SMALL[:3], [*SMALL[:3], "compiled=false"], ["agent=sb3_a2c"]],
    ids=["compiled", "host", "sb3"],
)
def test_a_run_that_is_never_paid_says_so_and_maps_its_visits(how, tmp_path, capsys):
    assert main([*CAR, *how, "steps=5120", f"out={tmp_path}"]) == 0
    assert "The task never paid" in capsys.readouterr().out
    result, curve = summary(tmp_path), [float(row["coverage"]) for row in rows(tmp_path)]
    assert result["task_paid"] is False
    assert curve == sorted(curve)
    assert curve[0] < curve[-1] == result["coverage"]
    kept = directories.RunDirectory(tmp_path).latest_checkpoint().under("exploration/entries")
    assert np.median(kept["values"], axis=0) == pytest.approx([-0.52, 0], abs=0.05)  # the valley
    assert (tmp_path / "visits.png").exists()

    assert visits.main([f"run={tmp_path}", "x=1", "y=0"]) == 0
    assert (tmp_path / "visits-1-0.png").exists()
    assert visits.main([f"run={tmp_path}", "x=1", "y=2"]) == 1
    assert "There is no entry '2'. The run has 0 to 1." in capsys.readouterr().err


def test_a_resumed_run_has_the_same_coverage(tmp_path):
    arguments = [*CAR, *SMALL[:3], "steps=1024", "seeds=2"]
    assert main([*arguments, f"out={tmp_path / 'a'}"]) == 0
    interrupted([*arguments, f"out={tmp_path / 'b'}"], after=3)
    assert main([f"resume={tmp_path / 'b'}"]) == 0
    a, b = ([row["coverage"] for row in rows(tmp_path / run / "seed-1")] for run in "ab")
    assert a == b
    assert summary(tmp_path / "a")["coverage"] == summary(tmp_path / "b")["coverage"]


@pytest.mark.parametrize("objective", ["final", "coverage"])
def test_a_sweep_that_is_never_paid_picks_the_widest_trial(objective, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "LocalWorker", InThisProcess)
    monkeypatch.setattr(Folder, "draw", lambda *_: None)
    run = [*CAR, *SMALL[:3], "steps=1280", "agent.learning_rate=tag(log,interval(1e-3,1))"]
    own = ["trials=4", "seeds=1", "confirm=0", f"objective={objective}", f"out={tmp_path}"]
    assert sweep.main([*run, *own]) == 0
    table, result = trials(tmp_path), summary(tmp_path)
    coverage = table["user_attrs_coverage"]
    assert coverage.nunique() > 1
    assert result["best_trial"] == coverage.idxmax()
    assert result["by_coverage"] == (objective == "final")
    assert (table["value"] == (-30 if objective == "final" else coverage)).all()
