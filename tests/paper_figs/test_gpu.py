import shutil

import jax
import pandas as pd
import pytest

from paper_figs import data_files, gpu, measuring
from shaping.utils.errors import ShapingError

TINY = ["env=DoorKey", "env.levels=20", "env.max_episode_steps=20", "eval_episodes=2"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    shutil.copy(data_files.DATA / "gpu_program.csv", folder)
    monkeypatch.setattr(data_files, "DATA", folder)
    return folder


def test_without_a_gpu_nothing_is_stored_as_its_result(data, tmp_path):
    with pytest.raises(ShapingError, match="no GPU for speed"):
        gpu.retrain(tmp_path, gpu.Part())
    assert [file.name for file in data.iterdir()] == ["gpu_program.csv"]
    assert gpu.tables()["gpu.results"].count("unmeasured") == 4


@pytest.mark.integration
def test_pieces_store_their_results_once(data, tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(gpu, "MAZE", [*TINY, "steps=4096"])
    monkeypatch.setattr(
        gpu, "SWEEP", [*gpu.SWEEP[1:3], *TINY, "steps=2048", "trials=2", "confirm=0"]
    )
    gpu.retrain(tmp_path, gpu.Part(("maze", "sweep")))
    assert "| ObstructedMaze-Full: steps | cpu | 4,096 |" in gpu.tables()["gpu.results"]
    assert pd.read_csv(data / "gpu.csv")["piece"].tolist() == ["maze"] * 3 + ["sweep"] * 2
    monkeypatch.delattr(measuring, "command")
    gpu.retrain(tmp_path, gpu.Part(("maze", "sweep")))


def test_a_piece_that_runs_out_of_time_says_how_to_continue(tmp_path):
    with pytest.raises(ShapingError, match="Run this again"):
        measuring.train(tmp_path / "run", [*TINY, "steps=1e9"], seconds=0.1)
