"""How the commands configure JAX. The user's environment variables take precedence."""

import contextlib
import os

import jax
import psutil

from agents.jax_common.seed_map import SeedMap
from shaping.utils.files import cache_folder


def configure() -> None:
    """Call this before JAX first computes anything."""
    # The host waits for each call, so handing it to another thread only delays it.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_folder() / "compiled"
        with contextlib.suppress(OSError):  # without a cache, each launch compiles
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # a program that calls us has started JAX
            jax.config.update("jax_num_cpu_devices", len(usable_cores()))


def leave_the_gpu_to_workers() -> None:
    """For a command that only hands work out, and would otherwise reserve the GPU's memory."""
    jax.config.update("jax_platforms", "cpu")


def usable_cores() -> list[int]:
    process, every = psutil.Process(), range(psutil.cpu_count() or 1)
    return process.cpu_affinity() if hasattr(process, "cpu_affinity") else list(every)


def describe_devices(seeds: int = 1) -> str:
    """Name the devices that a program with this many seeds runs on."""
    devices = SeedMap(seeds).devices
    return devices[0].device_kind + (f" x {len(devices)}" if devices[1:] else "")
