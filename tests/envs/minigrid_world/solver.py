"""Plays real MiniGrid levels to their end, seeing the whole grid."""

from collections import deque

from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC

STEPS = [tuple(map(int, vector)) for vector in DIR_TO_VEC]
PORTABLE = ("key", "ball", "box")


def solve(world, target):
    """Yield actions, each of which the caller must play. Some levels have no solution."""
    for _ in range(60):
        plan = _next_errand(world, target)
        if not plan:
            return
        yield from plan


def _next_errand(world, target):
    held = world.carrying
    things = {(i % world.width, i // world.width): c for i, c in enumerate(world.grid.grid) if c}
    locks = {c.color for c in things.values() if c.type == "door" and c.is_locked}
    doors = [place for place, cell in things.items() if cell.type == "door"]
    routes = _routes(world)
    reached = _standing(routes)

    def errand(wanted, action):
        for (x, y, direction), route in routes.items():
            ahead = x + STEPS[direction][0], y + STEPS[direction][1]
            if wanted(things.get(ahead), ahead):
                return [*route, action]
        return None

    def pick(wanted):
        plan = errand(lambda c, p: c and c.type in PORTABLE and wanted(c, p), Actions.pickup)
        if plan and held:
            return errand(out_of_the_way, Actions.drop) or errand(lambda c, _: not c, Actions.drop)
        return plan

    def out_of_the_way(cell, place):
        if cell or _beside(place, doors):
            return False
        rest = _standing(_routes(world, blocked=place))
        near = [p for p in things if things[p].type != "wall" and _beside(p, reached)]
        return len(rest) >= len(reached) - 1 and all(_beside(p, rest) for p in near)

    def opens(cell, _):
        fits = held and held.type == "key" and cell and held.color == cell.color
        return cell and cell.type == "door" and not cell.is_open and (fits or not cell.is_locked)

    shut = [door for door in doors if not things[door].is_open]
    return (
        errand(lambda cell, _: cell and cell.type == "goal", Actions.forward)
        or pick(lambda cell, _: cell is target)
        or errand(opens, Actions.toggle)
        or errand(lambda cell, _: cell and cell.contains, Actions.toggle)
        or pick(lambda cell, place: _beside(place, shut))
        or pick(lambda cell, _: cell.type == "key" and cell.color in locks)
        or pick(lambda cell, place: _beside(place, doors))
    )


def _routes(world, blocked=None):
    """Return the shortest actions to each reachable position and direction, nearest first."""
    start = *map(int, world.agent_pos), int(world.agent_dir)
    routes, queue = {start: []}, deque([start])
    while queue:
        x, y, direction = pose = queue.popleft()
        ahead = x + STEPS[direction][0], y + STEPS[direction][1]
        moves = {
            Actions.left: (x, y, (direction - 1) % 4),
            Actions.right: (x, y, (direction + 1) % 4),
        }
        cell = world.grid.get(*ahead)
        if ahead != blocked and (not cell or (cell.type == "door" and cell.is_open)):
            moves[Actions.forward] = *ahead, direction
        for action, new in moves.items():
            if new not in routes:
                routes[new] = [*routes[pose], action]
                queue.append(new)
    return routes


def _standing(routes):
    return {pose[:2] for pose in routes}


def _beside(place, others):
    return any((place[0] + dx, place[1] + dy) in others for dx, dy in STEPS)
