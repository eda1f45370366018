"""Rollouts collected by several processes, each with its own environments and copy of the policy.

They exchange one message in each direction per rollout, and so never wait for each other's steps.
A rollout's arrays travel through shared memory.
"""

import atexit
import contextlib
import itertools
import multiprocessing
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import numpy as np

from agents.jax_common.env_pool import EnvFactory
from agents.jax_common.mailbox import Letter
from agents.jax_ppo.host_collector import Collected, HostCollector
from agents.jax_ppo.model import PolicyModel, Weights
from shaping.runtime.observations import ObsBatch
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree

CLOSING_SECONDS = 10
_INHERITED = (
    "jax_enable_x64",
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
)


class SplitCollector:
    """Acts as one ``HostCollector``, but shares the environments with ``settings.workers``."""

    def __init__(self, model: PolicyModel, factory: EnvFactory) -> None:
        size = model.settings.num_envs
        processes = min(model.settings.workers + 1, size)
        edges = [size * i // processes for i in range(processes + 1)]
        self._shares = [range(*pair) for pair in itertools.pairwise(edges)]
        self._pipes, self._processes = [], []
        self._awaited: list[Connection] = []
        context = multiprocessing.get_context("spawn")  # JAX hangs in a forked process
        options = {name: jax.config.values[name] for name in _INHERITED}
        for share in self._shares[1:]:
            ours, theirs = context.Pipe()
            arguments = theirs, options, cloudpickle.dumps((model, factory, share))
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            atexit.register(ours.close)  # or a program that forgets `close` would never exit
            self._pipes.append(ours)
            self._processes.append(process)
        self._own = HostCollector(model, factory, self._shares[0])

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        view: ObsBatch = _concatenate(self._call("reset", seeds), axis=0)
        return view

    def collect(self, weights: Weights, key: jax.Array, steps_before: int) -> Collected:
        parts = self._call("collect", jax.device_get(weights), key, steps_before)
        rollout, cells = _concatenate([(part.rollout, part.cells) for part in parts], axis=1)
        episodes = {place: episode for part in parts for place, episode in part.episodes.items()}
        return Collected(rollout, dict(sorted(episodes.items())), cells)

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
            atexit.unregister(pipe.close)
        try:
            self._own.close()
        finally:
            deadline = time.monotonic() + CLOSING_SECONDS
            for process in self._processes:
                process.join(timeout=max(deadline - time.monotonic(), 0))
                process.kill()

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        with _reporting_dead_workers():
            self._receive()  # discard the answers to an earlier call that failed here
            for pipe in self._pipes:
                pipe.send((method, arguments))
                self._awaited.append(pipe)
        own = getattr(self._own, method)(*arguments)
        with _reporting_dead_workers():
            results = [letter.read() for letter in self._receive()]
        for result in results:
            if isinstance(result, Exception):
                raise result
        return [own, *results]

    def _receive(self) -> list[Any]:
        results = []
        while self._awaited:
            results.append(self._awaited[0].recv())
            del self._awaited[0]
        return results


def start_collector(model: PolicyModel, factory: EnvFactory) -> HostCollector | SplitCollector:
    if model.settings.workers:
        return SplitCollector(model, factory)
    return HostCollector(model, factory, range(model.settings.num_envs))


@contextlib.contextmanager
def _reporting_dead_workers() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise ShapingError(
            "An environment's worker process died. Run with agent.workers=0 to see why."
        ) from error


def _concatenate(trees: Sequence[Tree], axis: int) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def _serve(pipe: Connection, options: dict[str, Any], arguments: bytes) -> None:
    """Answer calls until the pipe closes, which it does however the trainer exits."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the trainer must finish its last rollout
        signal.signal(stop, signal.SIG_IGN)
    on_cpu = {"jax_platforms": "cpu", "jax_cpu_enable_async_dispatch": False}
    for name, value in (options | on_cpu).items():
        jax.config.update(name, value)
    collector = None
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, given = pipe.recv()
            try:
                collector = collector or HostCollector(*cloudpickle.loads(arguments))
                result = getattr(collector, method)(*given)
            except ShapingError as error:
                result = error
            except Exception:
                result = RuntimeError(f"In an environment's worker:\n{traceback.format_exc()}")
            pipe.send(Letter.write(result, Path(folder, "arrays")))
    if collector:
        collector.close()
