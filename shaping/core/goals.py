"""Goal environments, by gymnasium-robotics' convention: a Dict observation holds both goals."""

from typing import Any

import jax
import jax.numpy as jnp
from gymnasium import Space, spaces

from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Tree
from shaping.utils.spaces import default_encoding

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def has_goals(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= space.keys()


def without(obs: Tree, *keys: str) -> Tree:
    """Return a Dict observation with zeros for these entries."""
    return obs | {key: jax.tree.map(jnp.zeros_like, obs[key]) for key in keys}


def encoded_target(method: str, target: Any, space: Space[Any]) -> Tree:
    """Return the arrays of a method's ``target``, which only a goal environment may leave None."""
    if target is None:
        if not has_goals(space):
            raise ShapingError(
                "Set target: an observation at the goal. It may be left out only if the "
                f"observation has the keys {ACHIEVED} and {DESIRED}."
            )
        return None
    try:
        return jax.tree.map(lambda x: x[0], default_encoding(space).encode([target]))
    except (ValueError, TypeError, LookupError) as error:
        raise ShapingError(
            f"{method}'s target is not an observation of {space} ({first_line(error)}). Pass one "
            "that the environment shows at its goal."
        ) from error
