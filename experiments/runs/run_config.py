"""A run's config: ``compose`` merges settings into a preset, and ``resolve`` checks them."""

import copy
import dataclasses
import functools
import json
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import hydra
import jax
from omegaconf import OmegaConf
from pydantic import Field

from agents.interface import Agent
from agents.jax_ppo.settings import PPOSettings
from envs import catalog
from envs.task import VARIABLES, Task
from experiments.cli import env_arguments
from experiments.cli.command_line import GROUPS, nest
from experiments.runs import agent_config, edits
from experiments.runs.directories import SEARCH
from experiments.runs.sources import SourceReader, StoredRun
from shaping import registry
from shaping.core.combinators import Member
from shaping.core.contract import Shaper, Spec
from shaping.core.features import Feature
from shaping.core.frozen import Frozen, Learned, check_task_reward
from shaping.runtime.stateful_shaper import first_state
from shaping.utils.errors import ShapingError, unknown
from shaping.utils.settings import (
    Finite,
    Mark,
    Natural,
    Positive,
    Seed,
    Size,
    annotation_at,
    build,
    checked,
    convert,
    import_functions,
    schema_of,
    settings_of,
)

_MAY_CHANGE = Mark.MAY_CHANGE_ON_RESUME


@dataclasses.dataclass(frozen=True)
class RunSettings:
    """The settings outside the groups.

    Attributes:
        steps: Environment steps to train for, rounded up to a whole rollout.
        seeds: How many runs to train, with the seeds from ``seed`` on.
        compiled: Whether the environments run in the compiled program; by default, if they can.
        task_weight: Scales the task's reward for the agent; 0 switches it off.
        eval_episodes: The size of the final evaluation, by default the task's.
        checkpoint_seconds: The time between checkpoints.
        snapshots: How many policies to keep, at even distances up to the end.
        start: A snapshot or a checkpoint, whose policy the run starts from.
        stop_at_success: End training once this share of the recent episodes has succeeded.
        tracker: A service that receives the settings, the metrics and the plots too.
    """

    steps: Annotated[Size, Field(lt=2**40), _MAY_CHANGE] = 1_000_000
    seed: Seed = 0
    seeds: Annotated[Size, Field(le=1024)] = 1
    compiled: bool | None = None
    task_weight: Finite = 1.0
    eval_episodes: Annotated[Size, Field(le=10**6), _MAY_CHANGE] | None = None
    checkpoint_seconds: Annotated[Positive, _MAY_CHANGE] = 60.0
    snapshots: Annotated[Natural, Field(le=1000)] = 0
    start: str | None = None
    stop_at_success: Annotated[Positive, Field(le=1), _MAY_CHANGE] | None = None
    tracker: Annotated[Literal["wandb", "mlflow"], _MAY_CHANGE] | None = None

    def __post_init__(self) -> None:
        checked("seed + seeds - 1", self.seed + self.seeds - 1, Seed)

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)


KEYS = (*GROUPS, "out", "resume", *schema_of(RunSettings))


@dataclasses.dataclass(frozen=True)
class ResolvedConfig:
    """Everything that a run is made from.

    Attributes:
        config: Plain data, with every default filled in, from which ``resolve`` makes this again.
        why_on_host: Why the environments are not compiled, if the user might expect them to be.
        sources: The runs and files that it reads, of which its directory keeps copies.
    """

    config: dict[str, Any]
    settings: RunSettings
    task: Task
    shaper: Shaper
    agent_settings: agent_config.AgentSettings
    why_on_host: str
    sources: Mapping[str, StoredRun | Path] = dataclasses.field(default_factory=dict)

    @property
    def shares_a_program(self) -> bool:
        """Whether one agent can train several seeds."""
        ours = isinstance(self.agent_settings, PPOSettings)
        in_step = not self.shaper.traits().has_service and not self.settings.stop_at_success
        return ours and bool(self.settings.compiled) and in_step

    def start_agent(self, seeds: Sequence[int]) -> Agent:
        compiled, weight = bool(self.settings.compiled), self.settings.task_weight
        return agent_config.start(
            self.agent_settings, self.task, compiled, self.shaper, weight, seeds
        )


def presets() -> list[str]:
    files = resources.files("experiments.configs").joinpath("env").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


@functools.cache  # a sweep or a benchmark asks for each of its runs
def _composed(preset: str | None) -> Any:
    with hydra.initialize_config_module("experiments.configs", version_base="1.3"):
        composed = hydra.compose("run", [f"env={preset}"] if preset else [])
        return OmegaConf.to_container(composed, resolve=True)


def _preset_of_family(env_id: str) -> str | None:
    """Return the preset that is named after this id's family, and whose own task belongs to it."""
    prefixes = {p: p if p.startswith("BabyAI") else f"MiniGrid-{p}" for p in presets()}
    related = (
        preset
        for preset, prefix in prefixes.items()
        if env_id.startswith(prefix) and _composed(preset)["env"]["name"].startswith(prefix)
    )
    return max(related, key=len, default=None)


def compose(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preset that ``env`` names, if it names one, with ``arguments`` set inside it."""
    for key in arguments:
        if key.partition(".")[0] not in KEYS:
            raise unknown("setting", key.partition(".")[0], [*KEYS, "config", "shaping.goal"])
    if "env" not in arguments:
        raise ShapingError(f"Set env to a Gymnasium id, or to one of: {', '.join(presets())}.")
    name = arguments["env"]
    _require_one_name(arguments)
    preset = next((preset for preset in presets() if preset.lower() == name.lower()), None)
    if not preset:
        name = catalog.canonical(name, also=presets())
    config = copy.deepcopy(_composed(preset or _preset_of_family(name)))
    # The user's values go in after Hydra has finished, so that it never interprets their text.
    if not preset:
        config["env"] = {"name": name}
    if agent_config.canonical(arguments.get("agent", "ppo")) != "ppo":
        config.pop("agent", None)  # a preset tunes only our PPO
    task_name = catalog.canonical(config["env"]["name"])
    arguments = {**arguments, **env_arguments.as_meant(task_name, arguments)}
    if str(arguments.get("shaping")).startswith("run:"):
        arguments = _settings_of_reward(arguments["shaping"]) | arguments
    nest({_address(k): v for k, v in arguments.items() if _address(k) != "env.name"}, config)
    return dict(convert(config, schema(config.get("shaping", {}))))


def schema(method: Mapping[str, Any]) -> dict[str, Any]:
    """Return the annotations of a config whose ``shaping`` group is ``method``."""
    name = method.get("name", "none")
    groups = {group: {"name": str} for group in GROUPS}
    groups["shaping"] |= {} if name.startswith("run:") else registry.schema(name, method)
    return schema_of(RunSettings) | {"out": Path, "resume": Path} | groups


def annotation_of(key: str, arguments: Mapping[str, Any]) -> Any:
    """Return the annotation of ``key`` in the run that ``arguments`` describe."""
    method = {_address(k): v for k, v in arguments.items() if k.partition(".")[0] == "shaping"}
    return annotation_at(schema(nest(method, {}).get("shaping", {})), _address(key))


def as_data(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a run's arguments to plain data, by which a command can recognise the run."""
    return {key: convert(value, annotation_of(key, arguments)) for key, value in arguments.items()}


def _address(key: str) -> str:
    return f"{key}.name" if key in GROUPS else key


def resolve(config: Mapping[str, Any], folder: Path | None = None) -> ResolvedConfig:
    """Check a composed config, or the one stored in ``folder``, and make what it describes."""
    rest = dict(config)
    env, method, agent = (dict(rest.pop(group, {})) for group in GROUPS)
    preset_defaults = rest.pop("shaper_defaults", {})
    rest.pop(SEARCH, None)
    settings = build(RunSettings, rest)

    task, env = resolve_task(env)
    if "demonstrations" in method and agent.get("name") in agent_config.OFFLINE:
        raise ShapingError(f"Give agent={agent['name']} its dataset as agent.demonstrations.")
    reader = SourceReader(folder)
    method_name, shaper, method_settings = _resolve_method(method, task, preset_defaults, reader)
    if agent.get("initial_gamma") is not None:  # so that it does not fall if the run is lengthened
        agent["gamma_steps"] = agent.get("gamma_steps") or settings.steps
    elif agent.get("gamma_steps"):
        raise ShapingError("Set agent.initial_gamma too, or leave out agent.gamma_steps.")
    agent_settings, agent = agent_config.resolve(agent, shaper)
    if isinstance(shaper, Frozen):
        shaper = _at_discount(shaper, agent_settings.gamma)
    check_task_reward(shaper, settings.task_weight == 1 and not agent.get("task_clip"))
    features = jax.tree.leaves(shaper.features())
    variables = [feature for feature in features if feature.source == VARIABLES]
    # Under stable-baselines3, features are read on the host even of compiled environments.
    traced = features if isinstance(agent_settings, PPOSettings) else variables
    why_on_host = _why_on_host(task, traced, settings.compiled)
    if variables:
        task = task.with_variables()
    settings = dataclasses.replace(
        settings,
        eval_episodes=settings.eval_episodes or task.eval_episodes,
        compiled=bool(task.compiled) and not why_on_host and settings.compiled is not False,
    )
    resolved = {
        "env": env,
        "shaping": {"name": method_name} | _as_typed(method_settings, method, reader.originals),
        "agent": agent,
        **settings_of(settings),
    }
    plain = json.loads(json.dumps(resolved))
    if settings.start and settings.seeds > 1:  # the later seeds may start days from now
        reader.file(settings.start)
    return ResolvedConfig(plain, settings, task, shaper, agent_settings, why_on_host, reader.found)


@functools.lru_cache(4)  # a sweep would compile each new copy again
def learned_reward(run: StoredRun) -> Frozen:
    """Return the reward that a run has learned."""
    config = resolve(run.config, run.folder)
    run.sources.update(config.sources)
    if not (member := Member.find(config.shaper, Learned)):
        raise ShapingError(
            f"{run.path} does not have exactly one learned reward. Name a run of a method such as "
            "barfi or heron."
        )
    with config.task.make() as env:
        encoding = config.task.encoding(env.observation_space)
        spec = Spec(encoding.space, env.action_space, 1, config.agent_settings.gamma)
    method = member.method.for_export().bind(spec)
    blank = jax.eval_shape(lambda: first_state(method, spec, 0).shared)
    place = f"shaper/{member.prefix}".rstrip("/")
    shared = run.archive.fill({place: blank})[place]
    spaces = env.observation_space, env.action_space
    return Frozen(method, shared, encoding, *spaces, config.settings.task_weight)


def unedited_reward(run: StoredRun) -> Frozen:
    """Return ``learned_reward``, or refuse it if a function that it calls has been edited."""
    reward = learned_reward(run)
    edits.Record(None, run.config["shaping"]).require_unedited(run.folder)
    return reward


def _settings_of_reward(name: str) -> dict[str, Any]:
    """Return the task weight and the discount that belong to the reward of ``run:DIR``."""
    reward = unedited_reward(SourceReader(None).run(name)[1])
    gamma = reward.gamma or min(reward.traits().discounts, default=None)
    return {"task_weight": reward.task_weight} | ({"agent.gamma": gamma} if gamma else {})


def _at_discount(reward: Frozen, gamma: float) -> Frozen:
    """Keep a discount that the user set, or that the run has trained with so far."""
    if not reward.agrees_with(gamma):
        warnings.warn(
            f"This reward was learned together with the discount {reward.gamma:.6g}, and the run "
            f"has agent.gamma={gamma}. A new run without that setting takes the learned one."
        )
    return reward.replace(strict=False)


def shaper_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the task defaults of a composed config, with those of its preset."""
    return {**resolve_task(config["env"])[0].shaper_defaults, **config.get("shaper_defaults", {})}


def resolve_task(env: Mapping[str, Any]) -> tuple[Task, dict[str, Any]]:
    """Return the task, and its config with the name spelled out."""
    kwargs = dict(env)
    name = catalog.canonical(kwargs.pop("name"))
    if "max_episode_steps" in kwargs:
        limit = checked("env.max_episode_steps", kwargs["max_episode_steps"], Size)
        kwargs["max_episode_steps"] = limit
    task = catalog.find(name, **kwargs)
    return task, {"name": name, **kwargs, **task.settings}


def _resolve_method(
    method: dict[str, Any], task: Task, defaults: Mapping[str, Any], reader: SourceReader
) -> tuple[str, Shaper, dict[str, Any]]:
    """Take the name out of ``method``; return it spelled out, the shaper and all its settings."""
    if (name := method.pop("name", "none")).startswith("run:"):
        if method:
            raise ShapingError(f"A run's reward is frozen. Leave out shaping.{min(method)}.")
        name, run = reader.run(name)
        return name, learned_reward(run), {}
    name = registry.canonical(name)
    defaults = {"task": task.make, **task.shaper_defaults, **defaults}
    loaded = import_functions("shaping", reader.loaded(method), registry.schema(name, method))
    return name, *registry.resolve(name, loaded, defaults, "shaping.")


def _require_one_name(arguments: Mapping[str, Any]) -> None:
    """A group's ``name`` says which task, method or agent it is, here and in stored configs."""
    for group in (group for group in GROUPS if group in arguments):
        if (name := arguments.get(f"{group}.name", arguments[group])) != arguments[group]:
            remedy = (
                "To pass it to the constructor, give that argument another name, or register the "
                f"environment with kwargs={{'name': {name!r}}}."
            )
            raise ShapingError(
                f"{group}.name is the place of {group}={arguments[group]} in a run's settings, so "
                f"it cannot also be {name!r}. {remedy if group == 'env' else 'Keep one.'}"
            )


def _why_on_host(task: Task, features: list[Feature], asked: bool | None) -> str:
    """Return what keeps a run from being compiled, or refuse it if it has to be."""
    if asked is False:
        return ""
    if not task.compiled:
        if asked:
            reason = task.why_not_compiled or "this task has no compiled version"
            raise ShapingError(f"Leave out compiled=true: {reason}.")
        return task.why_not_compiled
    for feature in features:
        if reason := feature.why_on_host:
            if asked or task.compiled.only:
                raise ShapingError(
                    f"The environment is compiled, but {reason}. Set compiled=false to step the "
                    "environment slowly from the host, or use a function that JAX can trace."
                )
            return reason
    return ""


def _as_typed(
    resolved: Mapping[str, Any], typed: Mapping[str, Any], originals: Mapping[str, str]
) -> dict[str, Any]:
    """Write functions as the user named them, and leave out those that are defaults."""
    plain: dict[str, Any] = {}
    for key, value in resolved.items():
        if isinstance(value, Mapping):
            given = typed.get(key)
            plain[key] = _as_typed(value, given if isinstance(given, Mapping) else {}, originals)
        elif isinstance(value, Path):
            plain[key] = originals.get(path := str(value.expanduser().absolute()), path)
        elif dataclasses.is_dataclass(value) and not callable(value):
            plain[key] = settings_of(value)
        elif not any(map(callable, value if isinstance(value, tuple) else [value])):
            plain[key] = value
        elif key in typed:
            plain[key] = typed[key]
    return plain
