"""The families of MiniGrid tasks that run in compiled code, and what is known about each."""

from typing import NamedTuple

import gymnasium as gym
from minigrid.core.constants import COLOR_TO_IDX

from envs.minigrid_world.cells import BALL, BOX, DOOR, GOAL


class Family(NamedTuple):
    """The tasks of one generator.

    Attributes:
        goal: The task in a sentence, for a judge.
        things: What its levels can hold, beside empty cells and walls.
        target: The attribute of the real environment that holds the object to pick up or open.
        colours: Whether colours decide anything.
        objective: The kind of thing that wins an episode, and its colour if others share its kind.
    """

    goal: str
    things: tuple[str, ...]
    target: str | None = None
    colours: bool = False
    objective: tuple[int, int | None] = (GOAL, None)


_DOORS = ("open door", "closed door")
_LOCKS = (*_DOORS, "locked door", "key")
_REACH = Family("Reach the goal.", ("goal",))
_LAVA = Family("Reach the goal.", ("goal", "lava"))
_FETCH_BOX = "Pick up the key, unlock the door and pick up the box."
_MAZE = Family(
    "Open boxes, pick up keys, unlock doors and pick up the blue ball.",
    (*_LOCKS, "ball", "box"),
    "obj",
    colours=True,
    objective=(BALL, COLOR_TO_IDX["blue"]),
)

# By the name of minigrid's class.
FAMILIES = {
    "EmptyEnv": _REACH,
    "FourRoomsEnv": _REACH,
    "CrossingEnv": _LAVA,
    "LavaGapEnv": _LAVA,
    "DistShiftEnv": _LAVA,
    "MultiRoomEnv": Family("Open doors and reach the goal.", (*_DOORS, "goal")),
    "DoorKeyEnv": Family("Pick up the key, unlock the door and reach the goal.", (*_LOCKS, "goal")),
    "KeyCorridorEnv": Family(
        "Open doors, pick up the key, unlock a door and pick up the ball.",
        (*_LOCKS, "ball"),
        "obj",
        objective=(BALL, None),
    ),
    "UnlockEnv": Family(
        "Pick up the key and unlock the door.", _LOCKS, "door", objective=(DOOR, None)
    ),
    "UnlockPickupEnv": Family(_FETCH_BOX, (*_LOCKS, "box"), "obj", objective=(BOX, None)),
    "BlockedUnlockPickupEnv": Family(
        _FETCH_BOX, (*_LOCKS, "box", "ball"), "obj", objective=(BOX, None)
    ),
    "ObstructedMaze_1Dlhb": _MAZE,
    "ObstructedMaze_Full": _MAZE,
    "ObstructedMaze_Full_V1": _MAZE,
}

# The exploration literature's two, which minigrid does not register.
for _size in (4, 8):
    if (_id := f"MiniGrid-MultiRoom-N7-S{_size}-v0") not in gym.registry:
        _rooms = {"minNumRooms": 7, "maxNumRooms": 7, "maxRoomSize": _size}
        gym.register(_id, "minigrid.envs:MultiRoomEnv", kwargs=_rooms)


def family_of(env_id: str) -> Family | None:
    module, _, name = str(gym.registry[env_id].entry_point).partition(":")
    return FAMILIES.get(name) if module == "minigrid.envs" else None
