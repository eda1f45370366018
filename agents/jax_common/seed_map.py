"""One compiled program for many seeds, shared out among the devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shaping.utils.pytree import Tree

# The options of the compiler for a program that runs once, and for one that trains.
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}
QUICK_TO_RUN = {"xla_cpu_prefer_vector_width": 512}

_EACH, _ALL = PartitionSpec("seeds"), PartitionSpec()


class SeedMap:
    """Holds a value for each of ``size`` seeds as one pytree, and maps functions over it.

    A single seed gets no extra axis. Where the devices do not divide the seeds, the last seed is
    repeated to fill them.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        share = -(-size // jax.local_device_count())
        self.devices = jax.local_devices()[: -(-size // share)]
        self._padding = share * len(self.devices) - size
        self._mesh = Mesh(np.array(self.devices), ("seeds",))

    def stack(self, values: Sequence[Tree]) -> Tree:
        """Put one value for each seed on the devices."""
        if self._size == 1:
            return jax.device_put(jax.tree.map(np.array, values[0]))
        stacked = jax.tree.map(lambda *x: np.stack(x), *values, *[values[-1]] * self._padding)
        return jax.device_put(stacked, NamedSharding(self._mesh, _EACH))

    def unstack(self, stacked: Tree) -> list[Tree]:
        """Bring each seed's value to the host."""
        if self._side_by_side:  # an accelerator, from which it is quicker to fetch all at once
            stacked = jax.device_get(stacked)
        stacked = jax.tree.map(np.array, stacked)
        if self._size == 1:
            return [stacked]
        return [jax.tree.map(lambda x, i=i: x[i], stacked) for i in range(self._size)]

    def share(self, value: Tree) -> Tree:
        """Put a value that all seeds use on every device."""
        everywhere = None if self._size == 1 else NamedSharding(self._mesh, _ALL)
        return jax.device_put(value, everywhere)

    def compile(self, function: Callable[[Tree, Tree], Tree], donate: bool) -> Any:
        """Map ``function(own, common)`` over its first argument, which it may then overwrite."""

        def on_one_device(own: Tree, common: Tree) -> Tree:
            if self._side_by_side:
                return jax.vmap(function, (0, None))(own, common)
            return jax.lax.map(lambda one: function(one, common), own)

        mapped = jax.shard_map(
            on_one_device, mesh=self._mesh, in_specs=(_EACH, _ALL), out_specs=_EACH, check_vma=False
        )
        program = function if self._size == 1 else mapped
        return jax.jit(program, donate_argnums=(0,) * donate, compiler_options=QUICK_TO_RUN)

    @property
    def _side_by_side(self) -> bool:
        """Whether a device's seeds run as one batch. A CPU is quicker with each in turn."""
        return bool(self.devices[0].platform != "cpu")
