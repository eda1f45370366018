"""What the control tasks offer a shaper: count keys, potentials, heuristics and goals."""

from typing import Any

import numpy as np

from shaping.core.contract import Transition
from shaping.core.features import traceable
from shaping.utils.pytree import Array
from shaping.utils.settings import NamedOptions

CART_POLE_STEP = 0.02  # seconds


@traceable
def mountain_car_cell(obs: Array) -> Array:
    """A count key: the position and the speed, on a grid of 18 x 14."""
    return obs // np.array([0.1, 0.01], np.float32)


@traceable
def pendulum_cell(obs: Array) -> Array:
    """A count key: the tip's place in steps of 0.25, and the speed in steps of 1."""
    return obs // np.array([0.25, 0.25, 1], np.float32)


@traceable
def mountain_car_energy(obs: Array) -> Array:
    """A potential: the car's mechanical energy, as a height that is 100 at the flag."""
    height = (obs.__array_namespace__().sin(3 * obs[0]) + 1) / 2
    return 100 * (height + obs[1] ** 2 * 3 / (4 * 0.0025))  # gravity is 0.0025


@traceable
def pendulum_energy(obs: Array) -> Array:
    """A potential: minus the gap to the energy of balancing, and minus the drop from the top."""
    energy = obs[0] + obs[2] ** 2 / 30
    return -10 * abs(energy - 1) - 5 * (1 - obs[0])


@traceable
def cart_pole_balance(obs: Array) -> Array:
    """A potential: 10 with the pole upright, and 0 at the angle where it has fallen."""
    return 10 * (1 - abs(obs[2]) / 0.21)


@traceable
def cart_pole_tilt(obs: Array) -> Array:
    """A misleading potential."""
    return -cart_pole_balance(obs)


@traceable
def mountain_car_haste(obs: Array) -> Array:
    """A potential from the speed alone."""
    return 1000 * abs(obs[1])


@traceable
def sparse_car_energy(obs: Array) -> Array:
    """In the units of a task whose return is 1. A larger potential drowns that out."""
    return mountain_car_energy(obs) / 100


@traceable
def sparse_car_haste(obs: Array) -> Array:
    return mountain_car_haste(obs) / 100


@traceable
def pendulum_haste(obs: Array) -> Array:
    """A misleading potential."""
    return 3 * abs(obs[2])


def _agrees(step: Transition) -> Array:
    """Whether the action is that of a controller which keeps the pole up."""
    angle, speed = step.obs[2], step.obs[3]
    return (0.1 * angle + 0.5 * CART_POLE_STEP * speed > 0) == (step.action == 1)


@traceable
def cart_pole_advice(step: Transition) -> Array:
    """5 for agreeing with the controller, and otherwise -1. A fall earns nothing."""
    return (6.0 * _agrees(step) - 1) * (1.0 - step.terminated)


@traceable
def cart_pole_wrong_advice(step: Transition) -> Array:
    return -cart_pole_advice(step)


@traceable
def mountain_car_pumping(step: Transition) -> Array:
    """1 for pushing along the velocity, and otherwise -1."""
    return 2.0 * ((step.action - 1) * step.obs[1] > 0) - 1


@traceable
def mountain_car_speed(step: Transition) -> Array:
    """Speed helps to reach the flag, but never arriving gets more of it."""
    return 10 * abs(step.next_obs[1])


@traceable
def pendulum_swing_up(step: Transition) -> Array:
    """Minus the gap to the energy of balancing."""
    return -5 * abs(step.next_obs[0] + step.next_obs[2] ** 2 / 30 - 1)


@traceable
def pendulum_spin(step: Transition) -> Array:
    """Speed helps to swing up, but spinning gets more of it than balancing."""
    return 3 * abs(step.next_obs[2])


@traceable
def acrobot_energy(obs: Array) -> Array:
    """A potential: the mechanical energy, which differs by about 1 between hanging and standing."""
    cos1, sin1, cos2, sin2, speed1, speed2 = obs
    height = -14.7 * cos1 - 4.9 * (cos1 * cos2 - sin1 * sin2)
    motion = (3.5 + cos2) * speed1**2 + (2.5 + cos2) * speed1 * speed2 + 1.25 * speed2**2
    return (height + motion / 2) / 40


@traceable
def acrobot_fold(obs: Array) -> Array:
    """A misleading potential: 1 with the lower link folded back on the upper one."""
    return (1 - obs[2]) / 2


@traceable
def acrobot_pumping(step: Transition) -> Array:
    """1 for pushing the elbow the way that it turns, and otherwise -1."""
    return 2.0 * ((step.action - 1) * step.obs[5] > 0) - 1


@traceable
def acrobot_folding(step: Transition) -> Array:
    """Folding lifts the tip, but only as far as the shoulder."""
    return acrobot_fold(step.next_obs)


_MOUNTAIN_CAR = {
    "key": mountain_car_cell,
    "phi": NamedOptions(good=mountain_car_energy, misaligned=mountain_car_haste),
    "aux": NamedOptions(good=mountain_car_pumping, misaligned=mountain_car_speed),
    "target": [0.5, 0.02],
}
_PENDULUM = {
    "key": pendulum_cell,
    "phi": NamedOptions(good=pendulum_energy, misaligned=pendulum_haste),
    "aux": NamedOptions(good=pendulum_swing_up, misaligned=pendulum_spin),
    "target": [1.0, 0.0, 0.0],
}
SHAPER_DEFAULTS: dict[str, dict[str, Any]] = {
    "MountainCar-v0": _MOUNTAIN_CAR,
    "SparseMountainCar-v0": _MOUNTAIN_CAR
    | {"phi": NamedOptions(good=sparse_car_energy, misaligned=sparse_car_haste)},
    "Pendulum-v1": _PENDULUM | {"signals": ("-angle", "-speed", "-torque")},
    "SparsePendulum-v0": _PENDULUM,
    "WeakPendulum-v0": _PENDULUM,
    "SparseAcrobot-v0": {
        "phi": NamedOptions(good=acrobot_energy, misaligned=acrobot_fold),
        "aux": NamedOptions(good=acrobot_pumping, misaligned=acrobot_folding),
    },
    "DelayedPendulum-v0": _PENDULUM,
    "CartPole-v1": {
        "phi": NamedOptions(good=cart_pole_balance, misaligned=cart_pole_tilt),
        "aux": NamedOptions(good=cart_pole_advice, misaligned=cart_pole_wrong_advice),
    },
}
