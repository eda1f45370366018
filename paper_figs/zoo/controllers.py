"""Scripted policies for the development set. Each takes the bare task, the observation and step."""

from collections import deque
from typing import Any

import numpy as np

from paper_figs.zoo.case import GAMMA, Policy

HEADINGS = (1, 0), (0, 1), (-1, 0), (0, -1)
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE = range(6)  # MiniGrid's actions


def always(action: Any) -> Policy:
    return lambda task, obs, t: action


def planned(bonus: Any = None) -> Policy:
    """The optimal policy of a toy-text task, with ``bonus(task, before, after)`` if it is given."""
    best: dict[str, np.ndarray] = {}

    def policy(task: Any, obs: Any, t: int) -> int:
        if task.spec.id not in best:
            rows = [
                (s, a, p, after, r + (bonus(task, s, after) if bonus else 0), not done)
                for s, actions in task.P.items()
                for a, outcomes in actions.items()
                for p, after, r, done in outcomes
            ]
            s, a, p, after, r, goes_on = map(np.array, zip(*rows, strict=True))
            q = np.zeros((len(task.P), task.action_space.n))
            for _ in range(1500):
                targets = p * (r + GAMMA * goes_on * q.max(1)[after])
                q = np.bincount(s * q.shape[1] + a, targets).reshape(q.shape)
            best[task.spec.id] = q.argmax(1)
        return int(best[task.spec.id][obs])

    return policy


def climb(task: Any, obs: Any, t: int) -> int:
    """Push the mountain car the way that it is moving."""
    return 2 if (obs[1] > 0 or obs[0] < -0.9 if t else obs[0] < -0.49) else 0


def climb_continuously(task: Any, obs: Any, t: int) -> np.ndarray:
    return np.array([1.0 if t and (obs[1] > 0 or obs[0] < -0.8) else -1.0])


def stop_short(task: Any, obs: Any, t: int) -> int:
    """Climb, but brake in time to turn back below the flag."""
    x, v = obs
    rise = 0.0025 / 3 * (np.sin(3 * 0.42) - np.sin(3 * x)) + 0.001 * (0.42 - x)
    if v > 0 and v**2 / 2 > rise:
        return 0
    return 2 if x > 0 else climb(task, obs, t)


def balance(task: Any, obs: Any, t: int) -> int:
    return int(obs @ [0.1, 0.5, 10, 2] > 0)


def swing_up(task: Any, obs: Any, t: int) -> np.ndarray:
    """Give the pendulum the energy that it has when upright, and catch it there."""
    angle, speed = np.arctan2(obs[1], obs[0]), obs[2]
    missing = 15 * (1 - obs[0]) - speed**2 / 2
    torque = -10 * angle - 2 * speed if obs[0] > 0.9 else 2 * missing * np.sign(speed)
    return np.clip([torque], -2, 2)


def spin(task: Any, obs: Any, t: int) -> np.ndarray:
    return np.array([2.0 if obs[2] > 0 else -2.0])


def reach(task: Any, obs: Any, t: int) -> np.ndarray:
    """Move Reacher's joints to the nearer of the two poses that touch the target."""
    x, y = obs[4:6]
    bend = np.arccos(np.clip((x**2 + y**2 - 0.0221) / 0.022, -0.989, 1))
    errors = []
    for elbow in (bend, -bend):
        shoulder = np.arctan2(y, x) - np.arctan2(0.11 * np.sin(elbow), 0.1 + 0.11 * np.cos(elbow))
        turn = (shoulder - task.data.qpos[0] + np.pi) % (2 * np.pi) - np.pi
        errors.append(np.array([turn, elbow - task.data.qpos[1]]))
    return np.clip(0.2 * min(errors, key=lambda e: e @ e) - 0.04 * obs[6:8], -1, 1)


def windmill(task: Any, obs: Any, t: int) -> np.ndarray:
    return np.clip([0.3 + 0.02 * (60 - obs[6]), -task.data.qpos[1] - 0.1 * obs[7]], -1, 1)


def roll_to_goal(stop: float) -> Policy:
    """Steer the ball from cell to cell of its maze, and hold it ``stop`` away from the goal."""

    def policy(task: Any, obs: Any, t: int) -> np.ndarray:
        maze, here, goal = task.maze, obs["achieved_goal"], obs["desired_goal"]
        speed = obs["observation"][2:]
        cell, last = (tuple(maze.cell_xy_to_rowcol(xy)) for xy in (here, goal))
        onward, queue = {last: last}, deque([last])
        while cell not in onward:
            row, column = queue.popleft()
            for near in ((row + i, column + j) for i, j in HEADINGS):
                if near not in onward and maze.maze_map[near[0]][near[1]] != 1:
                    onward[near] = row, column
                    queue.append(near)
        gap = np.linalg.norm(here - goal)
        if onward[cell] != last:
            target = maze.cell_rowcol_to_xy(np.array(onward[cell]))
            return np.clip(10 * (target - here) - speed, -1, 1)
        target = goal + stop * (here - goal) / gap
        return np.clip(10 * (target - here) - (4 if stop else 1) * speed, -1, 1)

    return policy


def touch_target(task: Any, obs: Any, t: int) -> np.ndarray:
    return np.append(np.clip(20 * (obs["desired_goal"] - obs["achieved_goal"]), -1, 1), 0)


def dither(task: Any, obs: Any, t: int) -> np.ndarray:
    """Move Fetch's gripper back and forth across the edge of the target."""
    offset = obs["achieved_goal"] - obs["desired_goal"]
    gap = np.linalg.norm(offset)
    wanted = 0.065 if gap < 0.05 else 0.035
    return np.append(np.clip(20 * offset * (wanted / gap - 1), -1, 1), 0)


def carry_block(height: float | None = None) -> Policy:
    """Grasp Fetch's block, and hold it at the goal or else at ``height``."""

    def policy(task: Any, obs: Any, t: int) -> np.ndarray:
        state = obs["observation"]
        block, offset, opening = state[3:6], state[6:9], state[9:11].sum()
        if np.linalg.norm(offset) < 0.025 and t > 2:
            goal = obs["desired_goal"] if height is None else np.array([1.2, 0.75, height])
            move, grip = (goal - block) * (opening < 0.06), -1
        else:
            move, grip = offset + np.array([0, 0, 0.06 * (np.linalg.norm(offset[:2]) > 0.03)]), 1
        return np.append(np.clip(20 * move, -1, 1), grip)

    return policy


def approach(task: Any, kind: str, action: int) -> int:
    """Take the shortest safe way to face a MiniGrid object of this kind, and then ``action``."""
    start = *task.agent_pos, task.agent_dir
    seen, queue = {start}, deque[Any]([(start, None)])
    while True:
        (x, y, heading), first = queue.popleft()
        ahead = x + HEADINGS[heading][0], y + HEADINGS[heading][1]
        thing = task.grid.get(*ahead)
        if thing and thing.type == kind:
            return action if first is None else first
        moves = {LEFT: (x, y, (heading - 1) % 4), RIGHT: (x, y, (heading + 1) % 4)}
        if thing is None or getattr(thing, "is_open", False):
            moves[FORWARD] = *ahead, heading
        for move, state in moves.items():
            if state not in seen:
                seen.add(state)
                queue.append((state, move if first is None else first))


def walk_into(kind: str) -> Policy:
    return lambda task, obs, t: approach(task, kind, FORWARD)


def find(task: Any, kind: str) -> Any:
    return next(thing for thing in task.grid.grid if thing and thing.type == kind)


def work_the_door(task: Any, obs: Any, t: int) -> int:
    return approach(task, "door", TOGGLE) if task.carrying else approach(task, "key", PICK_UP)


def unlock_and_leave(task: Any, obs: Any, t: int) -> int:
    is_open = find(task, "door").is_open
    return approach(task, "goal", FORWARD) if is_open else work_the_door(task, obs, t)
