"""Many host environments stepped as one, in this process or in worker processes."""

import contextlib
import dataclasses
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import jax
import numpy as np

from shaping.contract import Tree
from shaping.errors import ShapingError
from shaping.features import Reader, View, stack
from shaping.spaces import Encoding


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """How to build one environment, and what to read from it."""

    make: Callable[[], gym.Env[Any, Any]]
    encoding: Callable[[gym.Space[Any]], Encoding]
    features: Tree = ()


class Step(NamedTuple):
    """One step of ``B`` environments, each of which restarts at once when its episode ends.

    Attributes:
        successor: The true next observations.
        view: What to act on next: ``successor``, or a new episode's first observation.
    """

    successor: View
    view: View
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


Episode = dict[str, float]  # task_return, length, and the task's success and statistics


def describe_episode(task_return: float, length: int, info: Mapping[str, Any]) -> Episode:
    """Sum up an episode, given the ``info`` of its last step."""
    episode = {"task_return": task_return, "length": length}
    if "is_success" in info:
        episode["success"] = info["is_success"]
    return {name: float(value) for name, value in (episode | info.get("statistics", {})).items()}


class LocalPool:
    """Environments stepped in turn. Features are read beside each one, before it resets."""

    def __init__(self, blueprint: Blueprint, size: int) -> None:
        self._envs = [blueprint.make() for _ in range(size)]
        encoding = blueprint.encoding(self._envs[0].observation_space)
        self._read = Reader(encoding.encode, blueprint.features)
        self._returns, self._lengths = [0.0] * size, [0] * size

    def reset(self, seeds: Sequence[int]) -> View:
        self._returns, self._lengths = [0.0] * len(seeds), [0] * len(seeds)
        pairs = zip(self._envs, seeds, strict=True)
        view: View = stack([self._read(*env.reset(seed=seed)) for env, seed in pairs])
        return view

    def step(self, actions: Sequence[Any]) -> tuple[Step, list[Episode]]:
        """Return the step, and the episodes that it ended."""
        # One kind of work at a time: a large simulator evicts the rest from the processor's caches.
        results = [env.step(action) for env, action in zip(self._envs, actions, strict=True)]
        successors = [self._read(obs, info) for obs, *_, info in results]
        outcomes, starts, episodes = [], {}, []
        for i, (_, reward, terminated, truncated, info) in enumerate(results):
            outcomes.append((float(reward), bool(terminated), bool(truncated)))
            self._returns[i] += float(reward)
            self._lengths[i] += 1
            if terminated or truncated:
                episodes.append(describe_episode(self._returns[i], self._lengths[i], info))
                self._returns[i], self._lengths[i] = 0.0, 0
                starts[i] = self._read(*self._envs[i].reset())
        successor = view = stack(successors)
        if starts:
            view = stack([starts.get(i, same) for i, same in enumerate(successors)])
        rewards, terminations, truncations = np.array(outcomes, np.float32).T
        return Step(successor, view, rewards, terminations > 0, truncations > 0), episodes

    def close(self) -> None:
        for env in self._envs:
            env.close()


class WorkerPool:
    """A ``LocalPool`` in each of several processes. The results equal one ``LocalPool``'s."""

    def __init__(self, blueprint: Blueprint, size: int, workers: int) -> None:
        context = multiprocessing.get_context("spawn")  # JAX hangs in a forked process
        self._shares = np.array_split(np.arange(size), workers)
        self._pipes, self._processes = [], []
        for share in self._shares:
            ours, theirs = context.Pipe()
            arguments = theirs, cloudpickle.dumps(blueprint), len(share)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def reset(self, seeds: Sequence[int]) -> View:
        view: View = _concatenate(self._call("reset", seeds))
        return view

    def step(self, actions: Sequence[Any]) -> tuple[Step, list[Episode]]:
        steps, episodes = zip(*self._call("step", actions), strict=True)
        return _concatenate(steps), [episode for part in episodes for episode in part]

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(timeout=10)
            process.kill()

    def _call(self, method: str, arguments: Sequence[Any]) -> list[Any]:
        try:
            for pipe, share in zip(self._pipes, self._shares, strict=True):
                pipe.send((method, arguments[share[0] : share[-1] + 1]))
            results = [pipe.recv() for pipe in self._pipes]
        except (EOFError, ConnectionError) as error:
            raise ShapingError(
                "An environment's worker process died. Run with agent.workers=0 to see why."
            ) from error
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results


def start_pool(blueprint: Blueprint, size: int, workers: int) -> LocalPool | WorkerPool:
    return WorkerPool(blueprint, size, workers) if workers else LocalPool(blueprint, size)


def _concatenate(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _serve(pipe: Connection, blueprint: bytes, size: int) -> None:
    """Answer calls until the pipe closes, as it does however the trainer ends."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the trainer still needs us for its last rollout
        signal.signal(stop, signal.SIG_IGN)
    pool = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                pool = pool or LocalPool(cloudpickle.loads(blueprint), size)
                result = getattr(pool, method)(arguments)
            except ShapingError as error:
                result = error
            except Exception:
                result = RuntimeError(f"In an environment's worker:\n{traceback.format_exc()}")
            pipe.send(result)
    if pool:
        pool.close()
