"""The table of agents. stable-baselines3 and torch are imported only when one of theirs is used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from agents.interface import Agent, Policy
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo import compiled_agent, heads, host_agent, policy
from agents.jax_ppo.settings import PPOSettings
from agents.reward_free.agent import LearnerAgent, stored_state
from agents.reward_free.arp import ARP, ARPSettings
from agents.reward_free.distance import DistanceActor, DistanceSettings
from agents.reward_free.learner import Learner, LearnerPolicy, LearnerSettings, OfflineSettings
from agents.reward_free.planner import Planner, PLDMSettings
from agents.sb3 import settings as sb3
from shaping.core.contract import Shaper
from shaping.core.jax_env import JaxEnv
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build


class Environments(NamedTuple):
    """The ways to build a task's environments. Each agent takes the one that it needs."""

    host: EnvFactory
    compiled: Callable[[], JaxEnv] | None
    vectorized: Callable[[int, bool], Any]  # makes a VecEnv of that size, and for HER or not


class AgentEntry(NamedTuple):
    """``resolve`` returns the settings, and all their values. The others take the settings."""

    resolve: Callable[[str, Mapping[str, Any], Shaper | None], tuple[Any, dict[str, Any]]]
    start: Callable[[Any, Environments, Shaper, float, Sequence[int]], Agent]
    load_policy: Callable[[Any, Environments, Archive], Policy]


def _resolve_ppo(name: str, given: Mapping[str, Any], shaper: Shaper | None) -> Any:
    settings = build(PPOSettings, given, "agent.")
    settings = heads.with_heads(settings, shaper) if shaper else settings
    return settings, asdict(settings)


def _start_ppo(
    settings: Any, envs: Environments, shaper: Shaper, task_weight: float, seeds: Sequence[int]
) -> Agent:
    if not envs.compiled:
        return host_agent.HostPPO(settings, envs.host, shaper, task_weight, *seeds)
    env = envs.compiled()
    encoding = envs.host.encoding(env.observation_space)
    return compiled_agent.CompiledPPO(settings, env, encoding, shaper, task_weight, seeds)


def _load_ppo(settings: Any, envs: Environments, checkpoint: Archive) -> Policy:
    return policy.load_policy(settings, envs.host, checkpoint)


def _resolve_sb3(name: str, given: Mapping[str, Any], shaper: Shaper | None) -> Any:
    settings = sb3.resolve(name, given)
    return settings, settings.values


def _start_sb3(
    settings: Any, envs: Environments, shaper: Shaper, task_weight: float, seeds: Sequence[int]
) -> Agent:
    from agents.sb3.agent import SB3Agent

    made = envs.vectorized(settings.num_envs, settings.her)
    return SB3Agent(settings, made, shaper, task_weight, *seeds)


def _load_sb3(settings: Any, envs: Environments, checkpoint: Archive) -> Policy:
    from agents.sb3.agent import load_policy

    return load_policy(settings, envs.vectorized(settings.num_envs, settings.her), checkpoint)


def _reward_free(learner: type[Learner[Any]], settings_class: type[LearnerSettings]) -> AgentEntry:
    def resolve(name: str, given: Mapping[str, Any], shaper: Shaper | None) -> Any:
        if shaper and shaper.traits().streams:
            raise ShapingError(f"agent={name} reads no rewards. Leave out shaping.")
        settings = build(settings_class, given, "agent.")
        values = asdict(settings)
        if isinstance(settings, OfflineSettings):
            values["demonstrations"] = str(settings.demonstrations.expanduser().absolute())
        return settings, values

    def start(
        settings: Any, envs: Environments, shaper: Shaper, task_weight: float, seeds: Sequence[int]
    ) -> Agent:
        return LearnerAgent(learner(settings, envs.host), envs.host, *seeds)

    def load(settings: Any, envs: Environments, checkpoint: Archive) -> Policy:
        made = learner(settings, envs.host)
        return LearnerPolicy(made, stored_state(made, checkpoint))

    return AgentEntry(resolve, start, load)


AGENTS = {
    PPOSettings.name: AgentEntry(_resolve_ppo, _start_ppo, _load_ppo),
    **dict.fromkeys(sb3.ALGORITHMS, AgentEntry(_resolve_sb3, _start_sb3, _load_sb3)),
    DistanceSettings.name: _reward_free(DistanceActor, DistanceSettings),
    PLDMSettings.name: _reward_free(Planner, PLDMSettings),
    ARPSettings.name: _reward_free(ARP, ARPSettings),
}
