"""Sparse control tasks: Gymnasium's on the host, and gymnax's in compiled code."""

import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv

from envs import gymnax_env
from envs.gymnax_env import Gymnax
from envs.task import Compiled, Task
from shaping.contract import Array, Tree
from shaping.features import traceable

UPRIGHT = 0.95  # the cosine of the angle from the top
JITTER = 0.1  # of the first angle, which is from the bottom, and of the first speed


class SparsePendulum(PendulumEnv):
    """Starts hanging down, and pays 1 for each step that ends upright. Success is ending there."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed, options={"x_init": JITTER, "y_init": JITTER})
        self.state[0] += np.pi
        return self._get_obs(), {}

    def step(self, u: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs = super().step(u)[0]
        upright = bool(obs[0] > UPRIGHT)
        return obs, float(upright), False, False, {"is_success": upright}


class CompiledPendulum(Gymnax):
    """``SparsePendulum`` in compiled code."""

    def reset(self, key: jax.Array) -> Tree:
        angle, speed = jax.random.uniform(key, (2,), minval=-JITTER, maxval=JITTER)
        inner = super().reset(key)[1].replace(theta=jnp.pi + angle, theta_dot=speed)
        return self.env.get_obs(inner), inner

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        state, _, terminated, truncated = super().step(key, state, action)
        return state, self.observe(state)[1]["is_success"].astype(float), terminated, truncated

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {"is_success": state[0][0] > UPRIGHT}


class CompiledMountainCar(Gymnax):
    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {"is_success": self.env.is_terminated(state[1], self.params)}


class EndsInSuccess(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds ``is_success`` to a task that terminates only at its goal."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {"is_success": terminated}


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


_PENDULUM = {"key": pendulum_cell, "phi": pendulum_energy, "target": [1.0, 0.0, 0.0]}
OFFERS: dict[str, dict[str, Any]] = {
    "MountainCar-v0": {"key": mountain_car_cell, "phi": mountain_car_energy, "target": [0.5, 0.02]},
    "SparsePendulum-v0": _PENDULUM,
    "Pendulum-v1": _PENDULUM,
    "CartPole-v1": {"phi": cart_pole_balance},
}

gym.register("SparsePendulum-v0", f"{__name__}:SparsePendulum", max_episode_steps=200)

# By Gymnasium's id: gymnax's id, the compiled class, and the host's wrapper.
TASKS: dict[str, tuple[str, type[Gymnax], Any]] = {
    "MountainCar-v0": ("MountainCar-v0", CompiledMountainCar, EndsInSuccess),
    "SparsePendulum-v0": ("Pendulum-v1", CompiledPendulum, lambda env: env),
}


def task(
    construct: Callable[..., gym.Env[Any, Any]], env_id: str, kwargs: Mapping[str, Any]
) -> Task:
    twin, compiled_class, wrapper = TASKS[env_id]
    obstacle = ""
    if set(kwargs) - {"max_episode_steps"}:
        obstacle = f"{env_id} has no compiled version with these settings"
    elif not importlib.util.find_spec("gymnax"):
        obstacle = 'its compiled version needs gymnax: pip install ".[gymnax]"'
    compiled = Compiled(lambda: compiled_class(gymnax_env.load(twin, kwargs)))
    return Task(
        lambda **more: wrapper(construct(**{**kwargs, **more})),
        offers=OFFERS[env_id],
        compiled=None if obstacle else compiled,
        why_not_compiled=obstacle,
    )
