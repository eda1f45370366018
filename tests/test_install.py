"""The installed package, used from a folder that has packages of our names."""

import json
import os
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
JOB = ["env=NetHack", "shaping=oni", "steps=8192", "eval_episodes=1"]
SOURCES = [
    pytest.param("wheel", marks=pytest.mark.integration),
    pytest.param("git", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("source", SOURCES)
def test_the_main_job_runs_outside_the_checkout(tmp_path, source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def call(*command, **options):
        return subprocess.run(command, check=True, cwd=tmp_path, **options)

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
        (requirement,) = (tmp_path / "dist").iterdir()
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    # Borrow the dependencies. A folder added this way brings no editable installs with it.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    where = call(python, "-c", "import shaping; print(shaping.__file__)", capture_output=True)
    assert str(packages) in os.fsdecode(where.stdout)
    assert (packages / "shaping/py.typed").is_file()

    (tmp_path / "envs").mkdir()
    command = [python, "-m", "experiments.run"]
    if source == "git":
        (tmp_path / "envs/__init__.py").touch()  # this hides ours, except from the console script
        command = [tmp_path / "venv/bin/rl-shaping", "run"]
    call(*command, *JOB, "out=out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["steps"] == 8192
    assert summary["labels"] > 0
