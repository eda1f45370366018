"""A run's settings: a preset, the command line on top, and all of it checked."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import hydra
from omegaconf import OmegaConf
from pydantic import Field

from agents.env_pool import Blueprint
from agents.jax_ppo.agent import PPO
from agents.jax_ppo.settings import PPOSettings
from envs import catalog
from envs.task import Task
from experiments.command_line import nest, with_functions
from shaping import registry
from shaping.contract import Shaper
from shaping.errors import ShapingError, choose, unknown
from shaping.settings import Finite, Positive, Seed, Size, build, checked, settings_of

AGENTS = {"ppo": (PPO, PPOSettings)}
GROUPS = ("env", "shaping", "agent")


@dataclasses.dataclass(frozen=True)
class RunSettings:
    """The settings outside the groups.

    Attributes:
        steps: Environment steps to train for, rounded up to a whole rollout.
        task_weight: Scales the task's reward for the learner; 0 switches it off.
        eval_episodes: The size of the final evaluation, by default the task's.
        checkpoint_seconds: The time between checkpoints.
    """

    steps: Annotated[Size, Field(lt=2**40)] = 1_000_000
    seed: Seed = 0
    task_weight: Finite = 1.0
    eval_episodes: Annotated[Size, Field(le=10**6)] | None = None
    checkpoint_seconds: Positive = 60.0


@dataclasses.dataclass(frozen=True)
class Run:
    """All that a run is made from.

    Attributes:
        config: Plain data, with every default filled in, from which ``resolve`` makes this again.
    """

    config: dict[str, Any]
    settings: RunSettings
    task: Task
    shaper: Shaper
    agent_class: type[PPO]
    agent_settings: PPOSettings

    def start_agent(self) -> PPO:
        blueprint = Blueprint(self.task.make, self.task.encoding)
        task_weight, seed = self.settings.task_weight, self.settings.seed
        return self.agent_class(self.agent_settings, blueprint, self.shaper, task_weight, seed)


def presets() -> list[str]:
    files = resources.files("experiments.configs").joinpath("env").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def compose(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preset that ``env`` names, if it names one, with ``arguments`` set inside it."""
    known = [*GROUPS, "out", "resume", *settings_of(RunSettings())]
    for key in arguments:
        if key.partition(".")[0] not in known:
            raise unknown("setting", key.partition(".")[0], [*known, "shaping.goal"])
    if "env" not in arguments:
        raise ShapingError(f"Set env to a Gymnasium id, or to one of: {', '.join(presets())}.")
    name = arguments["env"]
    preset = [f"env={preset}" for preset in presets() if preset.lower() == name.lower()]
    if not preset:
        catalog.canonical(name, also=presets())
    with hydra.initialize_config_module("experiments.configs", version_base="1.3"):
        config: Any = OmegaConf.to_container(hydra.compose("run", preset), resolve=True)
    # The user's values go in after Hydra has finished, so that it never interprets their text.
    config.setdefault("env", {"name": name})
    inside = {f"{key}.name" if key in GROUPS else key: arguments[key] for key in arguments}
    del inside["env.name"]
    return nest(inside, config)


def resolve(config: Mapping[str, Any]) -> Run:
    """Check a composed or stored config, and make what it describes."""
    rest = dict(config)
    env, method, agent = (dict(rest.pop(group, {})) for group in GROUPS)
    offers = rest.pop("offers", {})
    settings = build(RunSettings, rest)

    task, env = resolve_task(env)
    settings = dataclasses.replace(
        settings, eval_episodes=settings.eval_episodes or task.eval_episodes
    )
    agent_name, agent_settings = resolve_agent(agent)
    method_name = "+".join(registry.member_names(method.pop("name", "none")))
    shaper, method_settings = registry.resolve(
        method_name, with_functions(method), {**task.offers, **offers}, "shaping."
    )
    resolved = {
        "env": env,
        "shaping": {"name": method_name} | _as_typed(method_settings, method),
        "agent": {"name": agent_name} | settings_of(agent_settings),
        **settings_of(settings),
    }
    plain = json.loads(json.dumps(resolved))
    return Run(plain, settings, task, shaper, AGENTS[agent_name][0], agent_settings)


def resolve_task(env: Mapping[str, Any]) -> tuple[Task, dict[str, Any]]:
    """Return the task, and its config with the name spelled out."""
    kwargs = dict(env)
    name = catalog.canonical(kwargs.pop("name"))
    if "max_episode_steps" in kwargs:
        limit = checked("env.max_episode_steps", kwargs["max_episode_steps"], Size)
        kwargs["max_episode_steps"] = limit
    return catalog.find(name, **kwargs), {"name": name} | kwargs


def resolve_agent(agent: Mapping[str, Any]) -> tuple[str, PPOSettings]:
    settings = dict(agent)
    name = choose("agent", settings.pop("name", "ppo"), AGENTS)
    return name, build(AGENTS[name][1], settings, "agent.")


def _as_typed(resolved: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Write functions as the user named them, and leave out those that are defaults."""
    plain: dict[str, Any] = {}
    for key, value in resolved.items():
        if isinstance(value, Mapping):
            plain[key] = _as_typed(value, typed.get(key, {}))
        elif isinstance(value, Path):
            plain[key] = str(value.expanduser().absolute())
        elif not callable(value):
            plain[key] = value
        elif key in typed:
            plain[key] = typed[key]
    return plain
