"""Sharing jobs out among workers, which may die."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import Field

from experiments.cli.jax_setup import usable_cores
from experiments.runs import objects
from experiments.workers.local import LocalWorker
from experiments.workers.worker import T, Worker, WorkerLost
from shaping.utils.errors import ShapingError, require_extra
from shaping.utils.settings import NonNegative, Size

ATTEMPTS = 3
LOST = f"Its worker died {ATTEMPTS} times. Check for a crash, or for a lack of memory."
Job = TypeVar("Job")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Launcher:
    """The settings in ``USAGE``."""

    launcher: Literal["local", "ray"] = "local"
    workers: Annotated[Size, Field(le=1024)] | None = None
    address: str = "auto"
    cpus: Size = 1
    gpus: NonNegative = 0.0
    ship: Path | None = None

    def __post_init__(self) -> None:
        for name in ("address", "cpus", "gpus", "ship") if self.launcher == "local" else ():
            if getattr(self, name) != getattr(Launcher, name):
                raise ShapingError(f"{name} is for a cluster. Leave it out, or set launcher=ray.")
        cores = len(usable_cores())
        if self.launcher == "local" and (self.workers or 1) > 4 * cores:
            raise ShapingError(f"This machine has {cores} cores. Set workers={4 * cores} or less.")
        if self.gpus > 1 and self.gpus % 1:
            raise ShapingError("Set gpus to a share of one, or to a whole number.")

    @contextlib.contextmanager
    def open(self, settings: object = None) -> Iterator["Pool"]:
        """Each worker is given the Python objects that ``settings`` name."""
        held = objects.packed(settings)
        if self.launcher == "local":
            yield Pool(self.workers or 1, _local, held)
            return
        require_extra("ray", "ray")
        from experiments.workers import on_ray

        with on_ray.connected(self.address, self.ship):
            room = on_ray.capacity(self.cpus, self.gpus)
            size = self.workers or room
            yield Pool(size, lambda *_: on_ray.RayWorker(self.cpus, self.gpus), held)


@dataclasses.dataclass(frozen=True)
class Pool:
    """``hire(i, n)`` starts the ``i``-th of ``n`` workers."""

    size: int
    hire: Callable[[int, int], Worker]
    held: bytes = b""

    def run(
        self,
        jobs: Iterator[Job],
        work: Callable[[Worker, Job], None],
        give_up: Callable[[Job, str], None],
        most: int,
    ) -> None:
        """Do ``jobs``, of which there are ``most`` at most. Each is drawn when a worker is free.

        A job whose worker dies goes to a new one, and after ``ATTEMPTS`` to ``give_up``.
        """
        size = min(self.size, most)

        def with_objects(worker: Worker, job: Job) -> None:
            if self.held:
                worker.call(objects.unpack, self.held)
            work(worker, job)

        shift = _Shift(jobs, with_objects, give_up, lambda index: self.hire(index, size))
        with ThreadPoolExecutor(size or 1) as threads, contextlib.closing(shift):
            for thread in as_completed([threads.submit(shift.serve, i) for i in range(size)]):
                thread.result()


class Crew:
    """A pool's workers, kept for many calls. One that dies is replaced, and its call repeated."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._threads = pool, ThreadPoolExecutor(pool.size)
        self._workers: dict[int, Worker] = {}
        self._is_closed = False

    def map(self, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        """Have each worker make one of the calls."""

        def call(index: int) -> T:
            for _ in range(ATTEMPTS):
                try:
                    return self._worker(index).call(function, *arguments[index])
                except WorkerLost:
                    self._workers.pop(index).close()
            raise ShapingError(f"A job failed. {LOST}")

        return list(self._threads.map(call, range(len(arguments))))

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._is_closed = True
        for worker in list(self._workers.values()):
            worker.close()

    def _worker(self, index: int) -> Worker:
        if self._is_closed:
            raise ShapingError("The workers have been dismissed.")
        if index not in self._workers:
            self._workers[index] = self._pool.hire(index, self._pool.size)
            if self._pool.held:
                self._workers[index].call(objects.unpack, self._pool.held)
        return self._workers[index]


@dataclasses.dataclass
class _Shift(Generic[Job]):
    jobs: Iterator[Job]
    work: Callable[[Worker, Job], None]
    give_up: Callable[[Job, str], None]
    hire: Callable[[int], Worker]
    workers: dict[int, Worker] = dataclasses.field(default_factory=dict)
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    closed: bool = False

    def serve(self, index: int) -> None:
        while (job := self._draw()) is not None:
            for _ in range(ATTEMPTS):
                with self.lock:
                    if self.closed:
                        return
                    worker = self.workers[index] = self.workers.get(index) or self.hire(index)
                try:
                    self.work(worker, job)
                    break
                except WorkerLost:
                    self._dismiss(index)
            else:
                self.give_up(job, LOST)
        self._dismiss(index)  # another may be waiting for its place on the cluster

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for index in list(self.workers):
            self._dismiss(index)

    def _draw(self) -> Job | None:
        with self.lock:
            return None if self.closed else next(self.jobs, None)

    def _dismiss(self, index: int) -> None:
        if worker := self.workers.pop(index, None):
            worker.close()


def _local(index: int, workers: int) -> Worker:
    cores = usable_cores()
    return LocalWorker(cores[index % len(cores) :: workers])
