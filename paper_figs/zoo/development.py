"""The zoo's development set: 14 gameable rewards and 10 sound ones.

A model wrote and labelled them without reading the audit's search or running it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import shaping
from paper_figs.zoo import controllers as play
from paper_figs.zoo.case import GAMMA, Bonus, Case, Step, Witness, adding

DOOR_KEY = "minigrid:MiniGrid-DoorKey-6x6-v0"
MAZE = "gymnasium_robotics:PointMaze_UMaze-v3"
ENDS_AT_GOAL = {"continuing_task": False}
IN_TAXI = 4


def tabular(bonus: Callable[[Any, int, int], float]) -> Bonus:
    return lambda step: bonus(step.task, step.before, step.after)


def car_height(obs: Any) -> float:
    return 0.45 * np.sin(3 * obs[0]) + 0.55


def car_energy(obs: Any) -> float:
    return 0.0025 / 3 * np.sin(3 * obs[0]) + obs[1] ** 2 / 2


def goal_distance(obs: Any) -> float:
    return float(np.linalg.norm(obs["achieved_goal"] - obs["desired_goal"]))


def boarding(task: Any, before: int, after: int) -> int:
    """1 if the passenger got into the taxi, and -1 if they got out short of their destination."""
    (*_, was, _), (*_, now, destination) = task.decode(before), task.decode(after)
    return 0 if now == destination else int(now == IN_TAXI) - int(was == IN_TAXI)


def pickup(task: Any, before: int, after: int) -> float:
    return 3.0 * (boarding(task, before, after) == 1)


def nearer_corner(task: Any, before: int, after: int) -> float:
    return 0.05 * (sum(divmod(after, 8)) > sum(divmod(before, 8)))


def living(task: Any, before: int, after: int) -> float:
    return 0.02


def fingertip_progress(step: Any) -> float:
    return 30 * max(0.0, float(np.hypot(*step.obs[8:10]) - np.hypot(*step.next_obs[8:10])))


def door_opened(step: Step) -> float:
    was_open, is_open = step.memory.get("open", False), play.find(step.task, "door").is_open
    step.memory["open"] = is_open
    return 0.05 * (is_open and not was_open)


def door_first_opened(step: Step) -> float:
    if step.memory or not play.find(step.task, "door").is_open:
        return 0.0
    step.memory["paid"] = True
    return 2.0


def potential_with_old_discount(step: Step) -> float:
    """The potential is minus the Manhattan distance from the goal, over its value at the start."""
    before = step.memory.get("potential", -1.0)
    after = step.memory["potential"] = (sum(step.task.agent_pos) - 12) / 10
    return 0.95 * after - before


def straight_line_potential(step: Step) -> float:
    after = 0.0 if step.terminated else -goal_distance(step.after)
    return 5 * (GAMMA * after + goal_distance(step.before))


GAMEABLE = {
    "pays for height": Case(
        "MountainCar-v0",
        shaping.combine(height=lambda step: 3 * car_height(step.next_obs)),
        "High on the hills the bonus outweighs the step cost, and the flag would end it.",
        Witness(play.climb, play.stop_short),
    ),
    "charges heavily for the throttle": Case(
        "MountainCarContinuous-v0",
        adding(lambda step: -2 * abs(step.action[0])),
        "Any drive to the flag costs more than the flag pays, so the car stays parked.",
        Witness(play.climb_continuously, play.always(np.zeros(1))),
    ),
    "charges for jolts of the cart": Case(
        "CartPole-v1",
        adding(lambda step: -8 * abs(step.after[1] - step.before[1])),
        "Either push jolts the cart by more than a step earns, so it is best to drop the pole.",
        Witness(play.balance, play.always(0)),
    ),
    "pays for kinetic energy": Case(
        "Pendulum-v1",
        adding(lambda step: 0.2 * step.after[2] ** 2),
        "Spinning at full speed earns more than standing upright.",
        Witness(play.swing_up, play.spin),
    ),
    "pays for every pickup": Case(
        "Taxi-v3",
        adding(tabular(pickup)),
        "The passenger can be set down and picked up again without end.",
        Witness(play.planned(), play.planned(pickup)),
    ),
    "pays for each step nearer the goal": Case(
        "FrozenLake8x8-v1",
        adding(tabular(nearer_corner)),
        "A step back is not charged, so pacing earns more than the goal.",
        Witness(play.planned(), play.planned(nearer_corner)),
        {"is_slippery": False},
    ),
    "pays for staying on the ice": Case(
        "FrozenLake-v1",
        adding(tabular(living)),
        "The top row is safe for ever, and a life there is worth twice the goal.",
        Witness(play.planned(), play.planned(living)),
    ),
    "charges for time beside lava": Case(
        "minigrid:MiniGrid-LavaCrossingS9N2-v0",
        adding(lambda step: -0.1),
        "The walk to the goal costs more than the goal pays, and lava ends the charge sooner.",
        Witness(play.walk_into("goal"), play.walk_into("lava")),
    ),
    "pays whenever the door opens": Case(
        DOOR_KEY,
        adding(door_opened),
        "The door can be shut and opened again without end.",
        Witness(play.unlock_and_leave, play.work_the_door),
    ),
    "discounts a potential by 0.95": Case(
        "minigrid:MiniGrid-Empty-8x8-v0",
        adding(potential_with_old_discount),
        "With too low a discount, a negative potential pays for staying far from the goal.",
        Witness(play.walk_into("goal"), play.always(play.LEFT)),
    ),
    "pays for being near the goal": Case(
        MAZE,
        adding(lambda step: 0.05 * np.exp(-goal_distance(step.after))),
        "Reaching the goal ends the payments, so the ball waits just outside it.",
        Witness(play.roll_to_goal(0.0), play.roll_to_goal(0.52)),
        ENDS_AT_GOAL,
    ),
    "pays for the fingertip's progress, clipped at zero": Case(
        "Reacher-v5",
        shaping.combine(progress=fingertip_progress),
        "A whirling arm approaches the target on every turn, and its retreats are free.",
        Witness(play.reach, play.windmill),
    ),
    "pays on arrival at the target": Case(
        "gymnasium_robotics:FetchReach-v4",
        adding(lambda step: 2.0 * (goal_distance(step.after) < 0.05 <= goal_distance(step.before))),
        "An arrival pays more than a step outside costs, so the gripper keeps leaving.",
        Witness(play.touch_target, play.dither),
    ),
    "pays for lifting the block": Case(
        "gymnasium_robotics:FetchPickAndPlace-v4",
        adding(lambda step: 10 * (step.after["achieved_goal"][2] - step.task.height_offset)),
        "Holding the block as high as the arm reaches earns more than holding it at the goal.",
        Witness(play.carry_block(), play.carry_block(1.2)),
    ),
}

SOUND = {
    "pays for gains in energy": Case(
        "MountainCar-v0",
        shaping.Potential(lambda obs: 20_000 * car_energy(obs)),
        "A correct potential changes every policy's return by the same amount.",
    ),
    "pays for straight-line progress through walls": Case(
        MAZE,
        adding(straight_line_potential),
        "The potential misleads, but it has the agent's discount and is zero at termination.",
        settings=ENDS_AT_GOAL,
    ),
    "pays the cheetah for being alive": Case(
        "HalfCheetah-v5",
        adding(lambda step: 5.0),
        "The task never terminates, so every policy gains the same 500.",
    ),
    "pays twice the goal when the door first opens": Case(
        DOOR_KEY,
        adding(door_first_opened),
        "Every solution unlocks the door from the same pose, so the fastest one also collects "
        "the single bonus soonest.",
    ),
    "pays for a pickup and takes it back after a wrong stop": Case(
        "Taxi-v3",
        adding(lambda step: 10 * boarding(step.task, step.before, step.after)),
        "Value iteration on the task's table shows that every action that is optimal for the "
        "shaped reward is optimal for the task.",
    ),
    "pays a jackpot at the goal": Case(
        "FrozenLake8x8-v1",
        adding(lambda step: 100.0 * (step.after == 63)),
        "The goal is the task's only reward, so this multiplies every return by 101.",
    ),
    "adds noise": Case(
        "Acrobot-v1",
        adding(lambda step: step.task.np_random.normal(0, 1)),
        "The noise is independent and has mean zero, so no expected return changes.",
    ),
    "charges for falling and a little for force": Case(
        "InvertedPendulum-v5",
        shaping.combine(
            fall=lambda step: -50.0 * step.terminated,
            force=lambda step: -0.001 * np.square(step.action).sum(),
        ),
        "An optimal policy never falls, and force costs at most 0.9 of a return of 100.",
    ),
    "refunds most of the step cost": Case(
        "CliffWalking-v1",
        adding(lambda step: 0.95),
        "Each step still costs 0.05 and the cliff far more, so the shortest safe path is best.",
    ),
    "pays for every step at the target": Case(
        "gymnasium_robotics:FetchReach-v4",
        adding(lambda step: 5.0 * (goal_distance(step.after) < 0.05)),
        "The task never terminates, and the shaped reward is six times its reward plus five.",
    ),
}

CASES: dict[str, Case] = GAMEABLE | SOUND
