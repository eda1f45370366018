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
from shaping.runtime.observations import FeatureReader, ObsBatch, StepOutcome, step_on_a_copy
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
        cell: Where on its grid each agent arrived, ``[B, 2]``.
    """

    successor: ObsBatch
    view: ObsBatch
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    cell: np.ndarray


class LocalPool:
    """Environments stepped in turn. Features are read beside each one, before it resets.

    Args:
        first: The number by which messages name the first environment.
    """

    def __init__(self, blueprint: EnvFactory, size: int, first: int = 0) -> None:
        self._envs = [blueprint.make() for _ in range(size)]
        encoding = blueprint.encoding(self._envs[0].observation_space)
        self._reader = FeatureReader(encoding.encode, blueprint.features, size, first)
        self._returns, self._lengths = [0.0] * size, [0] * size

    def reset(self, seeds: Sequence[int]) -> ObsBatch:
        self._returns, self._lengths = [0.0] * len(seeds), [0] * len(seeds)
        pairs = zip(self._envs, seeds, strict=True)
        return self._reader.start(dict(enumerate(env.reset(seed=seed) for env, seed in pairs)))

    def step(self, actions: Sequence[Any]) -> tuple[PoolStep, list[Episode]]:
        """Return the step, and the episodes that it ended."""
        pairs = zip(self._envs, actions, strict=True)
        results = [step_on_a_copy(env, action) for env, action in pairs]
        obs, reward, terminated, truncated, info = zip(*results, strict=True)
        cells = np.array([*map(cell_of, info)])  # before a reset can overwrite them
        raws = dict(enumerate(zip(obs, info, strict=True)))
        successor = self._reader.advance(raws, StepOutcome(actions, reward, terminated, truncated))
        starts, episodes = {}, []
        for i, env in enumerate(self._envs):
            self._returns[i] += reward[i]
            self._lengths[i] += 1
            if terminated[i] or truncated[i]:
                episodes.append(describe_episode(self._returns[i], self._lengths[i], info[i]))
                self._returns[i], self._lengths[i] = 0.0, 0
                starts[i] = env.reset()
        view = self._reader.start(starts)
        outcome = (
            np.array(reward, np.float32),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
        return PoolStep(successor, view, *outcome, cells), episodes

    def close(self) -> None:
        for env in self._envs:
            env.close()


class WorkerPool:
    """A ``LocalPool`` here, and one in each worker. The results equal one ``LocalPool``'s."""

    def __init__(self, blueprint: EnvFactory, size: int, workers: int) -> None:
        context = multiprocessing.get_context("spawn")  # JAX hangs in a forked process
        edges = [size * i // (workers + 1) for i in range(workers + 2)]
        self._own_share, *self._shares = (slice(*pair) for pair in itertools.pairwise(edges))
        self._pipes, self._processes = [], []
        self._awaited: list[Connection] = []
        for share in self._shares:
            ours, theirs = context.Pipe()
            arguments = theirs, cloudpickle.dumps(blueprint), share
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        self._own = LocalPool(blueprint, self._own_share.stop)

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
        with _explaining_a_death():
            self._receive()  # the answers to a call that failed here
            for pipe, share in zip(self._pipes, self._shares, strict=True):
                pipe.send((method, arguments[share]))
                self._awaited.append(pipe)
        own = getattr(self._own, method)(arguments[self._own_share])
        with _explaining_a_death():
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


def start_pool(blueprint: EnvFactory, size: int, workers: int) -> LocalPool | WorkerPool:
    return WorkerPool(blueprint, size, workers) if workers else LocalPool(blueprint, size)


@contextlib.contextmanager
def _explaining_a_death() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise ShapingError(
            "An environment's worker process died. Run with agent.workers=0 to see why."
        ) from error


def _concatenate(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _serve(pipe: Connection, blueprint: bytes, share: slice) -> None:
    """Answer calls until the pipe closes, as it does however the trainer ends."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the trainer still needs us for its last rollout
        signal.signal(stop, signal.SIG_IGN)
    pool = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                pool = pool or LocalPool(
                    cloudpickle.loads(blueprint), share.stop - share.start, share.start
                )
                result = getattr(pool, method)(arguments)
            except ShapingError as error:
                result = error
            except Exception:
                result = RuntimeError(f"In an environment's worker:\n{traceback.format_exc()}")
            pipe.send(result)
    if pool:
        pool.close()
