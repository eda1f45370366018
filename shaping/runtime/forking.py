"""JAX hangs in a process that was forked after it started. We refuse to call it there."""

import os

from jax._src.xla_bridge import backends_are_initialized  # it has no public equal

from shaping.utils.errors import ShapingError

_started_before_fork = False
_unusable = False


def jax_is_usable() -> bool:
    return not _unusable


def require_usable_jax() -> None:
    if _unusable:
        raise ShapingError(
            "A shaper cannot run in a process that was forked after JAX started. Wrap the vector "
            'environment and not those inside it, or start its workers with "spawn".'
        )


def _before_fork() -> None:
    global _started_before_fork
    _started_before_fork = _unusable or backends_are_initialized()


def _in_child() -> None:
    global _unusable
    _unusable = _started_before_fork


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
