"""Stopping at an observation that holds a NaN or an infinity."""

import jax
import numpy as np

from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree


def without_terminal(successors: Tree, terminated: Array) -> Tree:
    """Return the floats of ``successors``, with 0 for terminal states, which no agent reads."""

    def read(x: Array) -> Array:
        ended = terminated.reshape(terminated.shape + (1,) * (x.ndim - terminated.ndim))
        return x.__array_namespace__().where(ended, 0, x) if x.dtype.kind == "f" else ()

    return jax.tree.map(read, successors)


def check_step(successor: Tree, terminated: Array, view: Tree, steps: int, offset: int = 0) -> None:
    """Check the next observations ``[B, ...]``, and the ``view`` that follows any resets.

    ``offset`` is the number by which messages name the first environment.
    """
    if view is successor:
        _check("The observation", view, steps, offset)
    else:
        _check("The observation", without_terminal(successor, terminated), steps, offset)
        check_first(view, steps, offset)


def check_first(obs: Tree, steps: int, offset: int = 0) -> None:
    _check("An episode's first observation", obs, steps, offset)


def _check(what: str, obs: Tree, steps: int, offset: int) -> None:
    is_array = isinstance(obs, np.ndarray)  # this runs in every step
    for path, x in [((), obs)] if is_array else jax.tree.leaves_with_path(obs):
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            env, *entry = np.argwhere(~np.isfinite(x))[0].tolist()
            raise ShapingError(
                f"{what} obs{jax.tree_util.keystr(path)}{entry or ''} is {x[env, *entry]} at step "
                f"{steps + offset + env + 1}, in environment {offset + env}. Nothing was learned "
                "from it. Fix the environment, or wrap it so that its observations are finite."
            )
