"""Control tasks: Gymnasium's on the host, and gymnax's in compiled code."""

import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.classic_control.acrobot import AcrobotEnv
from gymnasium.envs.classic_control.mountain_car import MountainCarEnv
from gymnasium.envs.classic_control.pendulum import PendulumEnv

from envs.adapters import gymnax_env
from envs.adapters.gymnax_env import Gymnax
from envs.classic_tasks.control_hints import SHAPER_DEFAULTS
from envs.task import Compiled, Task
from shaping.utils.pytree import Array, Tree

UPRIGHT = 0.95  # the cosine of the angle from the top
JITTER = 0.1  # of the first angle, which is from the bottom, and of the first speed
WEAKNESS = 0.4  # the share of the torque that reaches WeakPendulum
DELAY = 20  # steps between the payments of DelayedPendulum


class SparsePendulum(PendulumEnv):
    """Starts hanging down, and gives 1 for each step that ends upright. Success is ending there."""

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


class WeakPendulum(SparsePendulum):
    """It needs so many swings that random play never gets it up."""

    def step(self, u: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return super().step(WEAKNESS * np.clip(u, -self.max_torque, self.max_torque))


class DelayedPendulum(PendulumEnv):
    """Gives Pendulum's rewards in one sum, at every ``DELAY``-th step."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._owed: list[float] = []
        return super().reset(seed=seed, options=options)

    def step(self, u: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, *_ = super().step(u)
        self._owed.append(float(reward))
        due = len(self._owed) % DELAY == 0
        return obs, sum(self._owed[-DELAY:]) * due, False, False, {}


class CompiledDelayedPendulum(Gymnax):
    def reset(self, key: jax.Array) -> Tree:
        return *super().reset(key), 0.0

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        (obs, inner), reward, terminated, truncated = super().step(key, state, action)
        owed, due = state[2] + reward, inner.time % DELAY == 0
        return (obs, inner, owed * ~due), owed * due, terminated, truncated


def pendulum_signals(obs: Array, torque: Array) -> dict[str, Array]:
    """The squares of the angle from the top, the speed and the torque."""
    angle = obs.__array_namespace__().atan2(obs[1], obs[0])
    return {"angle": angle**2, "speed": obs[2] ** 2, "torque": torque**2}


class WithSignals(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds ``pendulum_signals`` to each step's ``info``."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        signals = pendulum_signals(obs, self.env.get_wrapper_attr("last_u"))
        return obs, reward, terminated, truncated, info | signals


class CompiledWithSignals(Gymnax):
    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], pendulum_signals(state[0], state[1].last_u)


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


class CompiledWeakPendulum(CompiledPendulum):
    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        limit = self.params.max_torque
        return super().step(key, state, WEAKNESS * jnp.clip(action, -limit, limit))


class CompiledEndsInSuccess(Gymnax):
    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {"is_success": self.env.is_terminated(state[1], self.params)}


class PaysAtTheEnd(gym.Env[Any, Any]):
    """Gives 1 when the next class in line terminates, and nothing before."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, _, terminated, truncated, info = super().step(action)
        return obs, float(terminated), terminated, truncated, info


class SparseMountainCar(PaysAtTheEnd, MountainCarEnv):
    metadata = MountainCarEnv.metadata


class SparseAcrobot(PaysAtTheEnd, AcrobotEnv):
    metadata = AcrobotEnv.metadata


class CompiledPaysAtTheEnd(CompiledEndsInSuccess):
    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        state, _, terminated, truncated = super().step(key, state, action)
        return state, terminated.astype(float), terminated, truncated


class EndsInSuccess(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds ``is_success`` to a task that terminates only at its goal."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {"is_success": terminated}


gym.register("SparsePendulum-v0", f"{__name__}:SparsePendulum", max_episode_steps=200)
gym.register("DelayedPendulum-v0", f"{__name__}:DelayedPendulum", max_episode_steps=200)
gym.register("SparseMountainCar-v0", f"{__name__}:SparseMountainCar", max_episode_steps=2000)
gym.register("SparseAcrobot-v0", f"{__name__}:SparseAcrobot", max_episode_steps=150)
gym.register("WeakPendulum-v0", f"{__name__}:WeakPendulum", max_episode_steps=200)

# By Gymnasium's id: gymnax's id, the compiled class, and the host's wrapper.
TASKS: dict[str, tuple[str, type[Gymnax], Any]] = {
    "CartPole-v1": ("CartPole-v1", Gymnax, None),
    "MountainCar-v0": ("MountainCar-v0", CompiledEndsInSuccess, EndsInSuccess),
    "SparseMountainCar-v0": ("MountainCar-v0", CompiledPaysAtTheEnd, EndsInSuccess),
    "SparseAcrobot-v0": ("Acrobot-v1", CompiledPaysAtTheEnd, EndsInSuccess),
    "Pendulum-v1": ("Pendulum-v1", CompiledWithSignals, WithSignals),
    "SparsePendulum-v0": ("Pendulum-v1", CompiledPendulum, None),
    "WeakPendulum-v0": ("Pendulum-v1", CompiledWeakPendulum, None),
    "DelayedPendulum-v0": ("Pendulum-v1", CompiledDelayedPendulum, None),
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
    settings = {"max_episode_steps": gym.spec(env_id).max_episode_steps, **kwargs}
    compiled = Compiled(lambda: compiled_class(gymnax_env.load(twin, settings)))
    return Task(
        lambda **more: (wrapper or (lambda env: env))(construct(**{**kwargs, **more})),
        shaper_defaults=SHAPER_DEFAULTS[env_id],
        compiled=None if obstacle else compiled,
        why_not_compiled=obstacle,
    )
