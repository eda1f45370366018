"""Connects an agent from ``agents.catalog`` to a task."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from agents.catalog import AGENTS, Environments
from agents.interface import Agent, Policy
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.settings import PPOSettings
from agents.reward_free.learner import LearnerSettings, OfflineSettings
from agents.sb3.settings import SB3Settings
from envs import catalog
from envs.task import Task
from shaping.core.contract import Shaper
from shaping.storage.archives import Archive
from shaping.utils.errors import choose

AgentSettings: TypeAlias = PPOSettings | SB3Settings | LearnerSettings
OFFLINE = [settings.name for settings in OfflineSettings.__subclasses__()]


def canonical(name: str) -> str:
    return choose("agent", name, AGENTS)


def resolve(
    agent: Mapping[str, Any], shaper: Shaper | None = None
) -> tuple[AgentSettings, dict[str, Any]]:
    """Return an agent's settings, and its config with every default and the shaper's heads."""
    given = dict(agent)
    name = canonical(given.pop("name", "ppo"))
    settings, values = AGENTS[name].resolve(name, given, shaper)
    return settings, {"name": name} | values


def start(
    settings: AgentSettings,
    task: Task,
    compiled: bool,
    shaper: Shaper,
    task_weight: float,
    seeds: Sequence[int],
) -> Agent:
    return AGENTS[settings.name].start(settings, _envs(task, compiled), shaper, task_weight, seeds)


def load_policy(settings: AgentSettings, task: Task, checkpoint: Archive) -> Policy:
    return AGENTS[settings.name].load_policy(settings, _envs(task, compiled=False), checkpoint)


def _envs(task: Task, compiled: bool) -> Environments:
    return Environments(
        EnvFactory(task.make, task.encoding, batch=task.batch),
        task.compiled.make if compiled and task.compiled else None,
        lambda size, goals: catalog.vectorized(task, size, compiled, goals),
    )
