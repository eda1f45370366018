import gc
import io
import itertools
import os
import sys
import tempfile
from pathlib import Path

import pytest

# Compiling takes most of the suite's time, and many tests compile the same small programs.
QUICK_COMPILING = {
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "XLA_FLAGS": "--xla_cpu_use_fusion_emitters=false --xla_cpu_opt_preset=FAST_COMPILE "
    "--xla_cpu_parallel_codegen_split_count=1",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    "JAX_NUM_CPU_DEVICES": "3",  # so that seeds are sharded on any machine
}
SHARING = {
    "JAX_COMPILATION_CACHE_DIR": str(Path(".pytest_cache/jax").absolute()),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.03",
    "OMP_NUM_THREADS": "1",  # torch's threads spin while the other tests run
}
for name, value in (QUICK_COMPILING | SHARING).items():
    os.environ.setdefault(name, value)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile our source again
gc.set_threshold(50_000, 20, 20)

_pictures = {}
_finished = itertools.count(1)


@pytest.hookimpl(trylast=True)
def pytest_collection_finish():
    gc.freeze()  # the collector would go through all of JAX and torch again and again


def pytest_runtest_logfinish():
    """Each compiled program maps memory, and XLA crashes at Linux's limit of 65,530 mappings."""
    maps = Path("/proc/self/maps")
    is_due = next(_finished) % 20 == 0 and "jax" in sys.modules and maps.exists()
    if is_due and maps.read_bytes().count(b"\n") > 45_000:
        sys.modules["jax"].clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RL_SHAPING_CACHE", folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def _curves_with_the_same_panels_are_rendered_once():
    """Each run still reads its metrics and builds its figure. Only the pixels are shared."""
    from experiments.plots import curves

    class Shared(curves.Figure):
        def savefig(self, file, **options):
            panels = tuple(axes.get_title() for axes in self.axes)
            if panels not in _pictures:
                super().savefig(picture := io.BytesIO(), **options)
                _pictures[panels] = picture.getvalue()
            file.write(_pictures[panels])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curves, "Figure", Shared)
        yield
