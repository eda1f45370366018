"""Our small tasks, each written once for compiled code, under Gymnasium ids."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from envs.classic_tasks import gridworld, search_tasks
from envs.classic_tasks.tabular import Chain, FourRooms, Tabular
from envs.task import Compiled, Task
from shaping.core.jax_env import JaxEnv
from shaping.runtime.on_host import OnHost
from shaping.utils.settings import build

TASKS: dict[str, type[JaxEnv]] = {
    "GridWorld-v0": gridworld.GridWorld,
    "Chain-v0": Chain,
    "FourRooms-v0": FourRooms,
    "DeceptiveMaze-v0": search_tasks.DeceptiveMaze,
    "Arm-v0": search_tasks.Arm,
}


class SmallTask(OnHost):
    """One of ``TASKS`` on the host. A table has the attributes of Gymnasium's toy-text tasks."""

    def __init__(self, name: str, **settings: Any) -> None:
        # Gymnasium adds the time limit.
        env = build(TASKS[name], settings | {"max_episode_steps": 2**30}, "env.")
        super().__init__(env)
        if isinstance(env, Tabular):
            self.P, self.initial_state_distrib = env.table, np.eye(env.sizes[0])[env.first]


for _name, _class in TASKS.items():
    _limit = _class.max_episode_steps  # type: ignore[attr-defined]
    gym.register(_name, f"{__name__}:SmallTask", max_episode_steps=_limit, kwargs={"name": _name})


def task(
    construct: Callable[..., gym.Env[Any, Any]], env_id: str, kwargs: Mapping[str, Any]
) -> Task:
    env = build(TASKS[env_id], kwargs, "env.")
    shaper_defaults = gridworld.SHAPER_DEFAULTS if isinstance(env, gridworld.GridWorld) else {}
    return Task(
        lambda **more: construct(**kwargs, **more),
        shaper_defaults=shaper_defaults,
        search_defaults=search_tasks.DEFAULTS.get(env_id, {}),
        compiled=Compiled(lambda: env),
    )
