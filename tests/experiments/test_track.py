"""The real clients of both trackers: on a local store, offline, and with a server that is down."""

import json
import socket

import pytest

from experiments import run, track
from experiments.trackers import following
from tests.experiments.run_files import SMALL, rows, summary

pytestmark = pytest.mark.integration
RUN = ["env=tests.toys:JaxCorridor", "shaping=count*first_visit", *SMALL, "steps=128"]


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(following, "GRACE", 600)  # the machine may be busy
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


def test_mlflow_gets_each_row_once_even_after_an_outage(tmp_path, monkeypatch):
    import mlflow

    out, store = tmp_path / "a", f"sqlite:///{tmp_path}/mlflow.db"
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{down.getsockname()[1]}")
        with pytest.warns(UserWarning, match="mlflow has not received the whole run"):
            assert run.main([*RUN, "tracker=mlflow", f"out={out}"]) == 0

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    client = mlflow.MlflowClient(store)
    experiment = client.create_experiment("rl-shaping", str(tmp_path / "artifacts"))
    assert track.main([f"run={out}", "tracker=mlflow"]) == 0
    assert run.main([f"resume={out}", "steps=256"]) == 0
    (found,) = client.search_runs([experiment])
    history = client.get_metric_history(found.info.run_id, "reward/count_2a_first_visit")
    assert sorted((point.step, point.value) for point in history) == [
        (int(row["step"]), float(row["reward/count*first_visit"])) for row in rows(out)
    ]
    assert (found.info.status, found.data.params["agent.num_envs"]) == ("FINISHED", "4")
    assert found.data.metrics["final/task_return"] == summary(out)["task_return"]
    assert "curves.png" in {file.path for file in client.list_artifacts(found.info.run_id)}


def test_wandb_gets_each_seed_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert run.main([*RUN, "seeds=2", "tracker=wandb", f"out={tmp_path}"]) == 0
    for seed in tmp_path.glob("seed-?"):
        sent = json.loads((seed / "tracker.json").read_text())["wandb"]
        (log,) = seed.glob(f"wandb/offline-run-*/run-{sent['id']}.wandb")
        assert sent["step"] == 128
        for text in b"reward/count*first_visit", b"minibatch_size", b"final/task_return":
            assert text in log.read_bytes()
        assert len(list(log.parent.glob("files/media/images/curves*.png"))) == 1
    assert len(list(tmp_path.glob("seed-?/tracker.json"))) == 2


def test_a_tracker_that_never_answers_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "GRACE", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.warns(UserWarning, match="did not answer.*experiments.track run="):
            assert run.main([*RUN, "tracker=mlflow", f"out={tmp_path}"]) == 0
    assert summary(tmp_path)["steps"] == 128
