"""Agents by name: their settings, starting them, and loading their policies."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from agents.interface import Agent, Policy
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo import policy as ppo_policy
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.heads import with_heads
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.settings import PPOSettings
from agents.sb3 import settings as sb3
from envs import catalog
from envs.task import Task
from shaping.core.contract import Shaper
from shaping.storage.archives import Archive
from shaping.utils.errors import choose
from shaping.utils.settings import build

AgentSettings: TypeAlias = PPOSettings | sb3.SB3Settings


def canonical(name: str) -> str:
    return choose("agent", name, ["ppo", *sb3.ALGORITHMS])


def resolve(
    agent: Mapping[str, Any], shaper: Shaper | None = None
) -> tuple[AgentSettings, dict[str, Any]]:
    """Return an agent's settings, and its config with every default and the shaper's heads."""
    given = dict(agent)
    name = canonical(given.pop("name", "ppo"))
    if name == "ppo":
        ours = build(PPOSettings, given, "agent.")
        ours = with_heads(ours, shaper) if shaper else ours
        return ours, {"name": name} | dataclasses.asdict(ours)
    theirs = sb3.resolve(name, given)
    return theirs, {"name": name} | theirs.values


def start(
    settings: AgentSettings,
    task: Task,
    compiled: bool,
    shaper: Shaper,
    task_weight: float,
    seeds: Sequence[int],
) -> Agent:
    if isinstance(settings, PPOSettings) and compiled and task.compiled:
        env = task.compiled.make()
        encoding = task.encoding(env.observation_space)
        return CompiledPPO(settings, env, encoding, shaper, task_weight, seeds)
    (seed,) = seeds
    if isinstance(settings, PPOSettings):
        return HostPPO(settings, EnvFactory(task.make, task.encoding), shaper, task_weight, seed)
    from agents.sb3.agent import SB3Agent

    envs = catalog.vectorized(task, settings.num_envs, compiled)
    return SB3Agent(settings, envs, shaper, task_weight, seed)


def load_policy(settings: AgentSettings, task: Task, checkpoint: Archive) -> Policy:
    if isinstance(settings, PPOSettings):
        return ppo_policy.load_policy(settings, EnvFactory(task.make, task.encoding), checkpoint)
    from agents.sb3 import agent

    envs = catalog.vectorized(task, settings.num_envs, compiled=False)
    return agent.load_policy(settings, envs, checkpoint)
