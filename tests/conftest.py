import os
import tempfile
from pathlib import Path

import pytest

# Compiling takes most of the suite's time, and many tests compile the same small programs.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")  # twice as quick
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(".pytest_cache/jax").absolute()))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads spin while the other tests run
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "3")  # so that seeds are sharded on any machine


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RL_SHAPING_CACHE", folder)
        yield
