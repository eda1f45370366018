"""Last observations, from vector environments that restart within the step and do not copy them.

An environment that overwrites its arrays, as NetHack does, then shows the next episode's first
observation in their place. Wherever the environments can be reached, in this process or in workers,
we make them copy what ends an episode. In a batch of another kind we can only look for the fault.
"""

import functools
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import cloudpickle
import jax
import numpy as np

from shaping.runtime.observations import Raw
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree

SUSPICIOUS_ENDINGS = 3
_REPAIR = "_copy_last_observations"


def _copying() -> Callable[..., Any]:
    """Return a ``step`` that copies what ends an episode.

    It is nested and imports for itself, so that it reaches a worker whole, and JAX does not.
    """

    def step_and_copy(step: Callable[[Any], Any], keys: Collection[str], action: Any) -> Any:
        import copy

        obs, reward, terminated, truncated, info = step(action)
        if terminated or truncated:
            read = {key: info[key] for key in keys if key in info}
            obs, info = copy.deepcopy(obs), {**info, **copy.deepcopy(read)}
        return obs, reward, terminated, truncated, info

    return step_and_copy


class _CopyingStep:
    """The same in this process, where the environment must still pickle."""

    def __init__(self, step: Callable[[Any], Any], keys: Collection[str]) -> None:
        self._step, self._keys = step, keys

    def __call__(self, action: Any) -> Any:
        return _STEP_AND_COPY(self._step, self._keys, action)


_STEP_AND_COPY = _copying()


class _Repair:
    """Unpickles as a function that makes the environment which holds it copy."""

    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys

    def __reduce__(self) -> Any:
        keys, name, step_and_copy = self._keys, _REPAIR, _STEP_AND_COPY

        def repair() -> bool:
            import sys

            # A worker passes an attribute nothing, so its owner is found among the caller's names.
            for env in list(sys._getframe(1).f_locals.values()):
                if not isinstance(env, type) and name in getattr(env, "__dict__", ()):
                    env.step = functools.partial(step_and_copy, env.step, keys)
                    delattr(env, name)
                    return True
            return False

        return cloudpickle.loads, (cloudpickle.dumps(repair),)


class FinalObservations:
    """Looks after those of the vector environment ``base``.

    Args:
        call: Calls a method of each environment by name, if they live in workers.
    """

    def __init__(self, base: Any, call: Callable[[str], Any] | None) -> None:
        self._base, self._call = base, call
        self._watching, self._endings = False, 0

    def protect(self, info_keys: Collection[str]) -> None:
        """Have the last observation and these entries of its ``info`` copied, if we can."""
        base, call, self._base, self._call = self._base, self._call, None, None
        if isinstance(envs := vars(base).get("envs"), list):
            for env in envs:  # a wrapper would take the environment's place, and swallow `set_attr`
                env.step = _CopyingStep(env.step, info_keys)
        elif call:
            base.set_attr(_REPAIR, _Repair(info_keys))
            self._watching = not all(call(_REPAIR))
        else:
            self._watching = True

    def watch(self, before: Tree, finals: Mapping[int, Raw], starts: Mapping[int, Raw]) -> None:
        """See a step's observations, until one ending has shown that they are sound."""
        for i in finals.keys() & starts.keys() if self._watching else ():
            final, first = (jax.tree.leaves(raws[i][0]) for raws in (finals, starts))
            pairs = [pair for pair in zip(final, first, strict=False) if _is_array(pair[0])]
            if pairs and all(np.shares_memory(*pair) for pair in pairs):
                raise ShapingError(
                    "This vector environment overwrote an episode's last observation with the next "
                    "one's first, so the last step cannot be shaped. Copy it before the restart."
                )
            previous = [x[i] for x in jax.tree.leaves(before)]
            if not all(np.array_equal(*pair) for pair in pairs):
                self._watching = False
            elif not all(map(np.array_equal, previous, first)):  # or else they may never change
                self._endings += 1
        if self._watching and self._endings >= SUSPICIOUS_ENDINGS:
            self._watching = False
            warnings.warn(
                "Each episode's last observation equals the next one's first. If the task does not "
                "end where it starts, the environment overwrites its arrays, and rewards at the "
                "ends are wrong. Copy the last observation before the restart.",
                stacklevel=3,
            )


def as_batched(final: Any, row: Any) -> Any:
    """Give a last observation, which bypassed the batch, the types of a ``row`` of that batch."""
    if isinstance(row, Mapping) and isinstance(final, Mapping):
        return {name: as_batched(part, row.get(name)) for name, part in final.items()}
    if type(row) is tuple and isinstance(final, tuple | list) and len(final) == len(row):
        return tuple(map(as_batched, final, row))
    if _is_array(row) and row.dtype.kind in "biuf" and np.size(final) == row.size:
        return np.asarray(final).astype(row.dtype, copy=False).reshape(row.shape)[()]
    return final


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)
