"""Compiled functions that equal models share, so that seeds and trials in turn trace them once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax

from agents.jax_ppo.model import PolicyModel


def compiled(function: Callable[..., Any], model: PolicyModel, *fixed: Any) -> Callable[..., Any]:
    """Return ``function(model, *fixed, ...)``, compiled."""
    network = model.network
    parts = network.observation_space, network.action_space, network.settings, fixed
    return _compiled(function, _Arguments(cloudpickle.dumps(parts), (model, *fixed)))


@dataclasses.dataclass(frozen=True)
class _Arguments:
    """Spaces have no hash, and are equal when merely close, so their pickles are compared."""

    pickled: bytes
    values: tuple[Any, ...] = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _compiled(function: Callable[..., Any], arguments: _Arguments) -> Callable[..., Any]:
    return jax.jit(functools.partial(function, *arguments.values))
