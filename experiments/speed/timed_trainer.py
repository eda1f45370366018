"""A trainer in a process of its own, which runs only when it is its turn."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from experiments.cli.jax_setup import usable_cores
from shaping.utils.errors import ShapingError


class TimedTrainer:
    """Starts a trainer, and waits for its first update.

    Args:
        builder: A baseline's function in this package, or None for our trainer.
        programs: The folder of JAX's compilation cache.

    Attributes:
        start_seconds: From the launch to the end of that update.
    """

    def __init__(self, config: Mapping[str, Any], builder: str | None, programs: Path) -> None:
        agent = config["agent"]
        self._batch = agent["num_envs"] * agent["rollout_steps"] * config["seeds"]
        self._suspended: list[psutil.Process] = []
        variables = {
            "JAX_COMPILATION_CACHE_DIR": str(programs),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "OMP_NUM_THREADS": str(len(usable_cores())),  # more threads than cores would slow torch
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the contenders share a GPU
        }
        launched = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "experiments.speed.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | variables,
        )
        print(json.dumps([config, builder]), file=self._process.stdin)
        self.turn(0)
        self.start_seconds = time.perf_counter() - launched

    def turn(self, seconds: float) -> dict[str, float]:
        """Train whole rollouts for at least ``seconds``; return the speed and the peak memory."""
        assert self._process.stdout
        self._resume()
        print(seconds, file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise ShapingError("A contender failed, as shown above. Leave it out of contenders=.")
        process = psutil.Process(self._process.pid)
        self._suspended = [process, *process.children(recursive=True)]  # its judge too
        for member in self._suspended:
            member.suspend()
        answer: dict[str, float] = json.loads(line)
        return {"steps": answer.pop("rollouts") * self._batch} | answer

    def close(self) -> None:
        self._resume()
        self._process.communicate()

    def _resume(self) -> None:
        while self._suspended:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._suspended.pop().resume()
