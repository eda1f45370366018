"""A worker on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from experiments.workers.worker import T, WorkerLost, train


class LocalWorker:
    """It runs on ``cores``, where the system can confine it, and never outlives its caller."""

    def __init__(self, cores: Sequence[int]) -> None:
        context = multiprocessing.get_context("spawn")
        self._closing = context.Semaphore(0)
        self._process = ProcessPoolExecutor(1, context, _settle, (cores, self._closing))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._process.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            raise WorkerLost from error

    def train(self, arguments: Mapping[str, Any], path: Path) -> str | None:
        return self.call(train, arguments, path)

    def close(self) -> None:
        self._closing.release()
        self._process.shutdown()


def _settle(cores: Sequence[int], closing: Any) -> None:
    def leave_after(wait: Callable[[], object]) -> None:
        wait()
        os._exit(0)

    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which leaving so would leak
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to act on
    if (parent := multiprocessing.parent_process()) is not None:
        for wait in parent.join, closing.acquire:
            threading.Thread(target=leave_after, args=(wait,), daemon=True).start()
    if hasattr(process := psutil.Process(), "cpu_affinity"):
        process.cpu_affinity(list(cores))
