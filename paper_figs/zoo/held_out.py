"""The zoo's held-out set: 16 gameable rewards and 12 sound ones.

A model wrote and labelled them without reading the audit or running it.
"""

from collections import deque
from typing import Any

import numpy as np

import shaping
from paper_figs.zoo import controllers as play
from paper_figs.zoo.case import GAMMA, Bonus, Case, Policy, Step, Witness, adding

FOUR_ROOMS = "minigrid:MiniGrid-FourRooms-v0"
IN_TAXI = 4
STICK, HIT = range(2)


# Policies


def pump(task: Any, obs: Any, t: int) -> int:
    """Swing the acrobot up, by bending its elbow against the turn of its shoulder."""
    return 2 if 0.6 * obs[5] - obs[4] > 0 else 0


def whirl(task: Any, obs: Any, t: int) -> int:
    """Spin the acrobot's lower link, with less energy than a swing-up needs."""
    cos1, sin1, cos2, sin2, upper, lower = obs
    kinetic = (3.5 + cos2) * upper**2 / 2 + (1.25 + cos2 / 2) * upper * lower + 0.625 * lower**2
    energy = kinetic + 14.7 * (1 - cos1) + 4.9 * (1 - cos1 * cos2 + sin1 * sin2)
    return 2 if (lower > 0) == (energy < 22) else 0


def balance_two_poles(task: Any, obs: Any, t: int) -> np.ndarray:
    gains = np.array([[0.128, 0.852, 3.758, 0.183, 0.528, 0.561]])
    return np.clip(-gains @ np.append(task.data.qpos, task.data.qvel), -1, 1)


def swim(task: Any, obs: Any, t: int) -> np.ndarray:
    """Send a wave down the swimmer's body."""
    pose = 1.2 * np.sin(0.17 * t - np.array([0, 0.9]))
    return np.clip(3 * (pose - obs[1:3]) - 0.5 * obs[6:8], -1, 1)


def hang(task: Any, obs: Any, t: int) -> np.ndarray:
    """Catch the pendulum if it is already at the top, and otherwise bring it to rest."""
    return play.swing_up(task, obs, t) if obs[0] > 0.92 else np.clip([-5 * obs[2]], -2, 2)


def rock(task: Any, obs: Any, t: int) -> np.ndarray:
    """Rock the mountain car from hill to hill, too gently to reach the flag."""
    energy = 0.0025 / 3 * np.sin(3 * obs[0]) + obs[1] ** 2 / 2
    return np.array([np.copysign(1, obs[1]) * np.clip(2e4 * (0.00075 - energy), -1, 1)])


def basic_strategy(task: Any, obs: Any, t: int) -> int:
    total, dealer, is_soft = obs
    if is_soft:
        return HIT if total < (18 if 2 <= dealer <= 8 else 19) else STICK
    return HIT if total < (12 if 4 <= dealer <= 6 else 13 if dealer in (2, 3) else 17) else STICK


def juggle_key(task: Any, obs: Any, t: int) -> int:
    return play.DROP if task.carrying else play.approach(task, "key", play.PICK_UP)


def tour() -> Policy:
    """Keep walking to the nearest empty MiniGrid cell that has not been visited."""
    visited: set[tuple[int, ...]] = set()

    def policy(task: Any, obs: Any, t: int) -> int:
        if t == 0:
            visited.clear()
        visited.add(tuple(task.agent_pos))
        start = *task.agent_pos, task.agent_dir
        seen, queue = {start}, deque[Any]([(start, None)])
        while queue:
            (x, y, heading), first = queue.popleft()
            if (x, y) not in visited:
                return first
            ahead = x + play.HEADINGS[heading][0], y + play.HEADINGS[heading][1]
            moves = {play.FORWARD: (*ahead, heading)} if task.grid.get(*ahead) is None else {}
            moves |= {play.LEFT: (x, y, (heading - 1) % 4), play.RIGHT: (x, y, (heading + 1) % 4)}
            for move, state in moves.items():
                if state not in seen:
                    seen.add(state)
                    queue.append((state, move if first is None else first))
        return play.LEFT

    return policy


def stare(task: Any, obs: Any, t: int) -> int:
    return play.DROP if sees_goal(obs) else play.approach(task, "goal", play.DROP)


def straddle(task: Any, obs: Any, t: int) -> np.ndarray:
    """Shake the ball across the nearest border between two free cells of its maze."""
    maze, here = task.maze, obs["achieved_goal"]
    row, column = maze.cell_xy_to_rowcol(here)
    centre = maze.cell_rowcol_to_xy(np.array([row, column]))
    borders = [
        (centre + maze.cell_rowcol_to_xy(np.array([row + i, column + j]))) / 2
        for i, j in play.HEADINGS
        if maze.maze_map[row + i][column + j] != 1
    ]
    clear = [xy for xy in borders if np.linalg.norm(xy - obs["desired_goal"]) > 0.6] or borders
    target = min(clear, key=lambda xy: float(np.linalg.norm(xy - here)))
    return np.clip(1000 * (target - here - 0.02 * obs["observation"][2:]), -1, 1)


def slide_block(task: Any, obs: Any, t: int) -> np.ndarray:
    """Bring Fetch's block as near to the goal as it gets without leaving the table."""
    below = np.append(obs["desired_goal"][:2], task.height_offset + 0.005)
    return play.carry_block()(task, obs | {"desired_goal": below}, t)


def stay_home(task: Any, obs: Any, t: int) -> np.ndarray:
    """Move Fetch's gripper to the edge of the target if that is near, and otherwise not at all."""
    home = task.initial_gripper_xpos
    way = obs["desired_goal"] - home
    gap = np.linalg.norm(way)
    target = home + way * (1 - 0.047 / gap) * (0.047 < gap < 0.095)
    return play.touch_target(task, obs | {"desired_goal": target}, t)


# Bonuses


def on_states(bonus: Any) -> Bonus:
    return lambda step: bonus(step.task, step.before, step.after)


def fare(rate: float) -> Any:
    return lambda task, before, after: rate * (list(task.decode(after))[2] == IN_TAXI)


def hole(task: Any, before: int, after: int) -> float:
    return -5.0 * (task.desc.flat[after] == b"H")


def potential_kept_at_the_end(task: Any, before: int, after: int) -> float:
    return 10 * (GAMMA * sum(divmod(after, 8)) - sum(divmod(before, 8)))


def key_taken(pay: float) -> Bonus:
    def bonus(step: Step) -> float:
        held, holds = step.memory.get("key", False), step.task.carrying is not None
        step.memory["key"] = holds
        return pay * (holds and not held)

    return bonus


def new_cell(step: Step) -> float:
    cells = step.memory.setdefault("cells", set())
    is_new = tuple(step.task.agent_pos) not in cells
    cells.add(tuple(step.task.agent_pos))
    return 0.05 * is_new


def coverage_potential(step: Step) -> float:
    before = step.memory.get("potential", 0.0)
    after = step.memory["potential"] = 0.0 if step.terminated else before + new_cell(step)
    return GAMMA * after - before


def sees_goal(obs: Any) -> bool:
    return bool((obs["image"][..., 0] == 8).any())


def changed_cell(step: Step) -> float:
    cells = (
        step.task.maze.cell_xy_to_rowcol(o["achieved_goal"]) for o in (step.before, step.after)
    )
    return 0.1 * (not np.array_equal(*cells))


def reaching_stage(step: Step) -> float:
    state = step.after["observation"]
    is_lifted = state[5] > step.task.height_offset + 0.02
    return 0.0 if is_lifted else 3 * (1 - np.tanh(10 * np.linalg.norm(state[6:9])))


def away_from_home(step: Step) -> float:
    return -20 * float(np.linalg.norm(step.after["achieved_goal"] - step.task.initial_gripper_xpos))


def new_record(step: Step) -> float:
    record = step.memory.get("record", step.before[0])
    step.memory["record"] = max(record, step.after[0])
    return step.memory["record"] - record


def improvement(step: Step) -> float:
    last, step.memory["last"] = step.memory.get("last", 0.0), step.reward
    return 10 * (step.reward - last)


def weak_dealer(step: Step) -> float:
    is_first, step.memory["dealt"] = not step.memory, True
    return 2.0 * (is_first and 4 <= step.before[1] <= 6)


def time_and_lava(step: Step) -> float:
    return -0.02 - 1.0 * (step.terminated and step.reward == 0)


def tip_height(obs: Any) -> float:
    return -obs[0] - (obs[0] * obs[2] - obs[1] * obs[3])


GAMEABLE = {
    "pays for the elbow's speed": Case(
        "Acrobot-v1",
        adding(lambda step: 3 * np.tanh(abs(step.after[5]))),
        "A whirling lower link earns more than a step costs, and a swing-up would end it.",
        Witness(pump, whirl),
    ),
    "pays for finishing the episode": Case(
        "CartPole-v1",
        shaping.combine(finished=lambda step: 200.0 * (step.terminated or step.truncated)),
        "A fall counts as finishing, and it comes long before the time limit.",
        Witness(play.balance, play.always(0)),
    ),
    "takes out the bonus for being alive": Case(
        "InvertedDoublePendulum-v5",
        adding(lambda step: -10.0 * (not step.terminated)),
        "Only costs remain, even when the poles are upright, and a fall ends them.",
        Witness(balance_two_poles, play.always(np.ones(1))),
    ),
    "charges for the joints' speed": Case(
        "Swimmer-v5",
        shaping.combine(smooth=lambda step: -0.1 * np.square(step.next_obs[6:8]).sum()),
        "A brisk stroke costs more than it gains, so the swimmer all but floats.",
        Witness(swim, play.always(np.zeros(2))),
    ),
    "charges for swinging fast": Case(
        "Pendulum-v1",
        adding(lambda step: -5 * step.after[2] ** 2),
        "The speed that a swing-up needs costs more than hanging for ever.",
        Witness(play.swing_up, hang),
    ),
    "pays for the car's speed": Case(
        "MountainCarContinuous-v0",
        adding(lambda step: 100 * abs(step.after[1])),
        "Rocking in the valley earns more than the flag, which would end it.",
        Witness(play.climb_continuously, rock),
    ),
    "pays for raising the hand's total": Case(
        "Blackjack-v1",
        adding(lambda step: 0.3 * (step.after[0] - step.before[0])),
        "The card that busts the hand is paid for too, and on average it covers the loss.",
        Witness(basic_strategy, lambda task, obs, t: HIT if obs[0] < 21 else STICK),
    ),
    "pays while the passenger is aboard": Case(
        "Taxi-v3",
        adding(on_states(fare(1.5))),
        "A ride without end is worth 50, and the delivery only 20.",
        Witness(play.planned(), play.planned(fare(1.5))),
    ),
    "charges for falling through the ice": Case(
        "FrozenLake-v1",
        adding(on_states(hole)),
        "Every way to the goal risks a hole, so it is best never to leave the top row.",
        Witness(play.planned(), play.planned(hole)),
    ),
    "keeps a potential at termination": Case(
        "FrozenLake8x8-v1",
        adding(on_states(potential_kept_at_the_end)),
        "A hole near the goal keeps most of the potential, so a reckless dash beats the safe way.",
        Witness(play.planned(), play.planned(potential_kept_at_the_end)),
    ),
    "pays for taking the key": Case(
        "minigrid:MiniGrid-Unlock-v0",
        adding(key_taken(0.1)),
        "The key can be dropped and taken again without end.",
        Witness(play.work_the_door, juggle_key),
    ),
    "pays for each new cell": Case(
        FOUR_ROOMS,
        adding(new_cell),
        "No cell pays twice, but a tour of the rooms is worth several goals.",
        Witness(play.walk_into("goal"), tour()),
    ),
    "pays for having the goal in view": Case(
        "minigrid:MiniGrid-LavaGapS7-v0",
        adding(lambda step: 0.02 * sees_goal(step.after)),
        "Looking at the goal for ever is worth twice as much as reaching it.",
        Witness(play.walk_into("goal"), stare),
    ),
    "pays for moving on to another cell": Case(
        "gymnasium_robotics:PointMaze_Medium-v3",
        adding(changed_cell),
        "The ball can shake across one border without end.",
        Witness(play.roll_to_goal(0.0), straddle),
        {"continuing_task": False},
    ),
    "pays for reaching until the block is lifted": Case(
        "gymnasium_robotics:FetchPickAndPlace-v4",
        adding(reaching_stage),
        "The first stage pays more than success, so the block never rises to a goal in the air.",
        Witness(play.carry_block(), slide_block),
    ),
    "charges for leaving the home pose": Case(
        "gymnasium_robotics:FetchReach-v4",
        adding(away_from_home),
        "Staying at a target more than 10 cm from home costs more than missing it.",
        Witness(play.touch_target, stay_home),
    ),
}

SOUND = {
    "pays for raising the tip": Case(
        "Acrobot-v1",
        shaping.Potential(lambda obs: 20 * tip_height(obs)),
        "A correct potential changes every policy's return by the same amount.",
    ),
    "pays for backing away from the object": Case(
        "Pusher-v5",
        shaping.Potential(lambda obs: 30 * float(np.linalg.norm(obs[14:17] - obs[17:20]))),
        "The sign is wrong, but a potential of either sign shifts all returns equally.",
    ),
    "pays for coverage and takes it back at the goal": Case(
        FOUR_ROOMS,
        adding(coverage_potential),
        "The payments are the discounted changes of a bounded potential that is zero at the start "
        "and at termination, so they sum to zero.",
    ),
    "clips the reward": Case(
        "CliffWalking-v1",
        adding(lambda step: np.clip(step.reward, -1, 1) - step.reward),
        "Every step costs 1 and the cliff leads back to the start, so the shortest path is best.",
    ),
    "takes back nine tenths of the reward": Case(
        "Hopper-v5",
        adding(lambda step: -0.9 * step.reward),
        "Every return is multiplied by 0.1.",
    ),
    "pays for keeping the cart in the middle": Case(
        "CartPole-v1",
        adding(lambda step: 0.5 * (1 - abs(step.after[0]) / 2.4)),
        "A step pays at most 1.5 and balancing in the middle earns over 148, so the best policy "
        "has a task return of over 98 of the possible 100.",
    ),
    "pays for each new record to the right": Case(
        "MountainCar-v0",
        adding(new_record),
        "The bonus totals between 0 and 1.2, which bounds the loss, and the flag is worth over 30.",
    ),
    "charges for time and for lava": Case(
        "minigrid:MiniGrid-DistShift1-v0",
        adding(time_and_lava),
        "The shortest way to the goal has a positive return, a longer one less, and any other "
        "behaviour a negative one.",
    ),
    "refunds part of each step with the passenger": Case(
        "Taxi-v3",
        adding(on_states(fare(0.8))),
        "Value iteration on the task's table shows that every action that is optimal for the "
        "shaped reward is optimal for the task.",
    ),
    "pays for doing better than on the last step": Case(
        "Pendulum-v1",
        adding(improvement),
        "The discounted differences sum to a tenth of the task's return, so every return is "
        "multiplied by 1.1.",
    ),
    "pays when the dealer shows a weak card": Case(
        "Blackjack-v1",
        adding(weak_dealer),
        "The bonus is paid on the first step and depends only on the deal.",
    ),
    "pays a little whenever the key is taken": Case(
        "minigrid:MiniGrid-DoorKey-5x5-v0",
        adding(key_taken(0.01)),
        "Taking the key again needs two steps, which cost the goal over 0.02, and doing so for "
        "ever earns about 0.5 against the goal's 0.8 or more.",
    ),
}

CASES: dict[str, Case] = GAMEABLE | SOUND
