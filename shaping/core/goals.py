"""Goal environments, by gymnasium-robotics' convention: a Dict observation holds both goals."""

from typing import Any

from gymnasium import Space, spaces

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def has_goals(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= space.keys()
