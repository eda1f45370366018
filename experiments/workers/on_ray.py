"""Workers on a Ray cluster, which need share no disk with their caller."""

import contextlib
import io
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError

from experiments.workers.worker import T, WorkerLost, log_of, train
from shaping.utils.errors import ShapingError, first_line

# Ray hides no GPU from an actor that it assigns none, and torch would find the first.
_NO_GPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


@contextlib.contextmanager
def connected(address: str, ship: Path | None) -> Iterator[None]:
    """Join a cluster that is running. This never starts one."""
    try:
        shipped = {"working_dir": str(ship.expanduser())} if ship else {}
        ray.init(address, runtime_env=shipped, logging_level="WARNING")
    except (ConnectionError, ValueError, RuntimeError, RayError) as error:
        raise ShapingError(
            f"Cannot use the Ray cluster at address={address}. {first_line(error)} "
            "Start one with `ray get-auth-token --generate` and `ray start --head`, copy "
            "~/.ray/auth_token to each node and to this machine, and check address= and ship=."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def capacity(cpus: int, gpus: float) -> int:
    """Return how many workers the living nodes have room for."""
    wanted = {name: amount for name, amount in {"CPU": cpus, "GPU": gpus}.items() if amount}
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    room = sum(math.floor(min(has.get(k, 0) / n for k, n in wanted.items())) for has in nodes)
    if not room:
        raise ShapingError(f"No node has {cpus} CPUs and {gpus:g} GPUs. Lower cpus= or gpus=.")
    return room


class _Host:
    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)


class RayWorker:
    """An actor. It waits for room on a node, and ends with its caller."""

    def __init__(self, cpus: int, gpus: float) -> None:
        variables = {"JAX_NUM_CPU_DEVICES": str(cpus), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        variables |= {} if gpus else _NO_GPU
        actor = ray.remote(num_cpus=cpus, num_gpus=gpus, runtime_env={"env_vars": variables})(_Host)
        self._actor = actor.remote()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return ray.get(self._actor.call.remote(function, *arguments))
        except (RayActorError, OutOfMemoryError, ObjectLostError) as error:
            raise WorkerLost from error
        except RayError as error:
            cause = first_line(getattr(error, "cause", None) or error)
            raise ShapingError(
                f"A Ray worker failed. {cause}. Install the same rl-shaping on every node."
            ) from error

    def train(self, arguments: Mapping[str, Any], path: Path) -> str | None:
        """The run comes back whole or not at all, and takes the place of an unfinished one."""
        failure, packed = self.call(_train_and_pack, arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            zipfile.ZipFile(io.BytesIO(packed)).extractall(folder)
            log_of(Path(folder, "run")).replace(log_of(path))
            if not failure:
                shutil.rmtree(path, ignore_errors=True)
                Path(folder, "run").replace(path)
        return failure

    def close(self) -> None:
        ray.kill(self._actor)


def _train_and_pack(arguments: Mapping[str, Any]) -> tuple[str | None, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        failure = train(arguments, Path(folder, "all", "run"))
        packed = shutil.make_archive(f"{folder}/packed", "zip", f"{folder}/all")
        return failure, Path(packed).read_bytes()
