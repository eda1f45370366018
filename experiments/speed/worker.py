"""The process of one contender. It reads its orders as lines of JSON, and answers in kind.

It imports JAX only where it is needed, so as not to add to a baseline's memory.
"""

import contextlib
import json
import os
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from experiments.cli.entry import importing

Iterate = Callable[[], object]  # collects one rollout and learns from it


@contextlib.contextmanager
def _ours(config: Mapping[str, Any]) -> Iterator[Iterate]:
    with importing():  # as in every command
        from experiments.cli import jax_setup
        from experiments.runs import run_config
        from experiments.trainer import pretraining

    jax_setup.configure()
    resolved = pretraining.with_models(run_config.resolve(config))
    with contextlib.closing(resolved.start_agent(resolved.settings.all_seeds)) as agent:
        yield lambda: agent.iterate(2**40)


@contextlib.contextmanager
def _baseline(config: Mapping[str, Any], builder: str) -> Iterator[Iterate]:
    model = pkgutil.resolve_name(f"experiments.speed.{builder}")(config)
    with contextlib.closing(model.env):
        yield lambda: model.learn(model.n_steps * model.n_envs, reset_num_timesteps=False)


def peak_memory() -> dict[str, float]:
    """Return the most that this process has held on Linux, and on its accelerator, in MB."""
    peaks = {}
    with contextlib.suppress(FileNotFoundError):  # `getrusage` would include the parent's peak
        status = Path("/proc/self/status").read_text()
        peaks["peak_mb"] = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    if "jax" in sys.modules and (stats := sys.modules["jax"].devices()[0].memory_stats()):
        peaks["peak_device_mb"] = stats["peak_bytes_in_use"] / 1e6
    return peaks


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print is no answer
    config, builder = json.loads(sys.stdin.readline())
    with _baseline(config, builder) if builder else _ours(config) as iterate:
        for line in sys.stdin:
            start, rollouts = time.perf_counter(), 0
            while not rollouts or time.perf_counter() - start < json.loads(line):
                iterate()
                rollouts += 1
            turn = {"rollouts": rollouts, "seconds": time.perf_counter() - start}
            print(json.dumps(turn | peak_memory()), file=answers, flush=True)


if __name__ == "__main__":
    main()
