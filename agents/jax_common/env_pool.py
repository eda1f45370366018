"""Many host environments stepped as one, in this process or in worker processes."""

import contextlib
import dataclasses
import itertools
import multiprocessing
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import jax
import numpy as np

from agents.episodes import Episode, cell_of, describe_episode
from shaping.runtime.env_batch import GymnasiumBatch
from shaping.runtime.observations import FeatureReader, ObsBatch, StepOutcome
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

CLOSING_SECONDS = 10


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """How to build one environment, and what to read from it."""

    make: Callable[[], gym.Env[Any, Any]]
    encoding: Callable[[gym.Space[Any]], Encoding]
    features: Tree = ()


class PoolStep(NamedTuple):
    """One step of ``B`` environments, each of which restarts at once when its episode ends.

    Attributes:
        successor: The true next observations.
        view: What to act on next: ``successor``, or a new episode's first observation.
        cell: The grid cell that each agent reached, ``[B, 2]``.
    """

    successor: ObsBatch
    view: ObsBatch
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    cell: np.ndarray


class LocalPool:
    """Reads observations, features and episode statistics from a ``GymnasiumBatch``.

    Args:
        first: The index that error messages give to the first environment.
    """

    def __init__(self, factory: EnvFactory, size: int, first: int = 0) -> None:
        self._batch = GymnasiumBatch(factory.make, size)
        encoding = factory.encoding(self._batch.observation_space)
        self._reader = FeatureReader(encoding.encode, factory.features, size, first)

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        self._returns, self._lengths = [0.0] * len(seeds), [0] * len(seeds)
        return self._reader.start(dict(enumerate(self._batch.reset(seeds))))

    def step(self, actions: Sequence[Any]) -> tuple[PoolStep, list[Episode]]:
        """Return the step, and the episodes that it ended."""
        step = self._batch.step(actions)
        # Read everything before the restart, which may change what a feature looks at.
        raws, ended = dict(enumerate(step.successors)), step.ended
        cells = np.array([cell_of(info) for _, info in step.successors])
        successor = self._reader.advance(raws, StepOutcome(actions, *step[1:]))
        for i, reward in enumerate(step.reward):
            self._returns[i] += reward
            self._lengths[i] += 1
        episodes = []
        for i in ended:
            episodes.append(describe_episode(self._returns[i], self._lengths[i], raws[i][1]))
            self._returns[i], self._lengths[i] = 0.0, 0
        view = self._reader.start(self._batch.restart(ended))
        return PoolStep(successor, view, *step.arrays(), cells), episodes

    def close(self) -> None:
        for env in self._batch.envs:
            env.close()


class WorkerPool:
    """Acts as one ``LocalPool``, but is split between this process and worker processes."""

    def __init__(self, factory: EnvFactory, size: int, workers: int) -> None:
        context = multiprocessing.get_context("spawn")  # JAX hangs in a forked process
        edges = [size * i // (workers + 1) for i in range(workers + 2)]
        self._own_share, *self._shares = (slice(*pair) for pair in itertools.pairwise(edges))
        self._pipes, self._processes = [], []
        self._awaited: list[Connection] = []
        for share in self._shares:
            ours, theirs = context.Pipe()
            arguments = theirs, cloudpickle.dumps(factory), share
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        self._own = LocalPool(factory, self._own_share.stop)

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        view: ObsBatch = _concatenate(self._call("reset", seeds))
        return view

    def step(self, actions: Sequence[Any]) -> tuple[PoolStep, list[Episode]]:
        steps, episodes = zip(*self._call("step", actions), strict=True)
        return _concatenate(steps), [episode for part in episodes for episode in part]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        try:
            self._own.close()
        finally:
            deadline = time.monotonic() + CLOSING_SECONDS
            for process in self._processes:
                process.join(timeout=max(deadline - time.monotonic(), 0))
                process.kill()

    def _call(self, method: str, arguments: Sequence[Any]) -> list[Any]:
        with _reporting_dead_workers():
            self._receive()  # discard the answers to an earlier call that failed here
            for pipe, share in zip(self._pipes, self._shares, strict=True):
                pipe.send((method, arguments[share]))
                self._awaited.append(pipe)
        own = getattr(self._own, method)(arguments[self._own_share])
        with _reporting_dead_workers():
            results = self._receive()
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


def start_pool(factory: EnvFactory, size: int, workers: int) -> LocalPool | WorkerPool:
    return WorkerPool(factory, size, workers) if workers else LocalPool(factory, size)


@contextlib.contextmanager
def _reporting_dead_workers() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise ShapingError(
            "An environment's worker process died. Run with agent.workers=0 to see why."
        ) from error


def _concatenate(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _serve(pipe: Connection, factory: bytes, share: slice) -> None:
    """Answer calls until the pipe closes, which it does however the trainer exits."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the trainer must finish its last rollout
        signal.signal(stop, signal.SIG_IGN)
    pool = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                pool = pool or LocalPool(
                    cloudpickle.loads(factory), share.stop - share.start, share.start
                )
                result = getattr(pool, method)(arguments)
            except ShapingError as error:
                result = error
            except Exception:
                result = RuntimeError(f"In an environment's worker:\n{traceback.format_exc()}")
            pipe.send(result)
    if pool:
        pool.close()
