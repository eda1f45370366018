import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from tests.experiments.run_files import summary
from tests.experiments.sweep.sweeps import assert_all_ended

ROOT = Path(__file__).parents[3]
# The namespaces of the network and of the processes: nothing leaves, and nothing outlives it.
ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.mark.slow
def test_a_cluster_of_two_nodes_loses_one_and_no_trial(tmp_path):
    if sys.platform != "linux" or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("Ray is started only in a network namespace, and this user may not make one")
    with tempfile.TemporaryDirectory() as home:  # a socket's path must be short
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = os.environ | QUIET | {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": str(ROOT)}
        command = [*ALONE, sys.executable, "-m", "tests.experiments.workers.two_nodes", tmp_path]
        subprocess.run(command, env=variables, cwd=ROOT, check=True, timeout=1500)
    assert_all_ended(tmp_path / "sweep", 8)
    winner = summary(tmp_path / "sweep" / summary(tmp_path / "sweep")["run"])
    assert winner["seeds"] == [102, 103]
    assert pd.read_csv(tmp_path / "benchmark/results.csv")["seed"].tolist() == [1, 2]
    assert len(list(tmp_path.glob("benchmark/runs/*/*/seed-*/checkpoints"))) == 2
