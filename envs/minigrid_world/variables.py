"""What generated code may read of a MiniGrid level. It is privileged: the agent sees less."""

from collections import deque
from typing import Any

import gymnasium as gym

from envs.task import VARIABLES

NOTES = """\
The world is a grid. "x" and "y" are the agent's cell, and "direction" is where it faces: 0 for \
higher x, 1 for higher y, 2 for lower x, 3 for lower y. "carrying" is the kind of thing in its \
hands, which hold one thing, or "" for none, and "carrying_colour" is that thing's colour. \
"things" lists all that lies on the grid but walls, and so not what is carried. Each has a "kind" \
(key, door, ball, box, goal or lava), a "colour", "x", "y", a "status" (of a door: open, closed or \
locked), and a "distance": the cells on the shortest way to it from the agent, round walls but \
through doors. "success" is True on the step that wins. The actions are 0 turn left, 1 turn right, \
2 forward, 3 pick up, 4 drop, 5 open or close, 6 nothing."""

Cell = tuple[int, int]


class MiniGridWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._world: Any = env.unwrapped


class WithVariables(MiniGridWrapper):
    """Adds those to ``info``."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        grid = self._world.grid
        every = ((x, y) for x in range(grid.width) for y in range(grid.height))
        self._floor = [cell for cell in every if getattr(grid.get(*cell), "type", "") != "wall"]
        self._ways: dict[Cell, dict[Cell, int]] = {}
        return obs, info | {VARIABLES: self._read(info)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {VARIABLES: self._read(info)}

    def _read(self, info: dict[str, Any]) -> dict[str, Any]:
        world, (x, y) = self._world, info["grid_cell"]
        things = ((cell, world.grid.get(*cell)) for cell in self._floor)
        return {
            "x": x,
            "y": y,
            "direction": int(world.agent_dir),
            "carrying": getattr(world.carrying, "type", ""),
            "carrying_colour": getattr(world.carrying, "color", ""),
            "success": bool(info["is_success"]),
            "things": [self._describe(thing, cell, (x, y)) for cell, thing in things if thing],
        }

    def _describe(self, thing: Any, cell: Cell, agent: Cell) -> dict[str, Any]:
        status = ""
        if thing.type == "door":
            status = "open" if thing.is_open else "locked" if thing.is_locked else "closed"
        if cell not in self._ways:
            self._ways[cell] = distances_from(cell, set(self._floor))
        return {
            "kind": thing.type,
            "colour": thing.color,
            "x": cell[0],
            "y": cell[1],
            "status": status,
            "distance": self._ways[cell].get(agent, len(self._floor)),
        }


def distances_from(start: Cell, floor: set[Cell]) -> dict[Cell, int]:
    distances, frontier = {start: 0}, deque([start])
    while frontier:
        x, y = here = frontier.popleft()
        for cell in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            if cell in floor and cell not in distances:
                distances[cell] = distances[here] + 1
                frontier.append(cell)
    return distances
