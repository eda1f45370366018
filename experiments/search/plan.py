"""A search's config. It is that of an unshaped run, with the further group ``search``."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.jax_ppo.settings import PPOSettings
from agents.search.descriptors import Entries
from agents.search.settings import LEARNING, SearchSettings
from experiments.cli.command_line import split
from experiments.runs import edits, run_config
from experiments.runs.directories import SEARCH, RunDirectory
from shaping.utils.errors import ShapingError, unknown
from shaping.utils.settings import build, convert, import_functions, schema_of, settings_of

OF_THE_RUN = ("env", "seed", "compiled", "eval_episodes", "checkpoint_seconds")
MAY_CHANGE = ("evaluations", "steps", "eval_episodes", "checkpoint_seconds")
_FUNCTIONS = ("descriptor", "view")


@dataclasses.dataclass(frozen=True)
class Plan:
    """``config`` is plain data, from which ``Plan.of`` makes this again."""

    config: dict[str, Any]
    run: run_config.ResolvedConfig
    settings: SearchSettings

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Plan":
        own = convert(dict(config[SEARCH]), SearchSettings)
        settings = build(SearchSettings, import_functions(SEARCH, own, SearchSettings))
        hidden = settings.hidden or (PPOSettings.hidden if settings.method == "ppga" else (8, 8))
        fixed = {"hidden": list(hidden), "memory": 0, "anneal": False, "entropy_weight": 0}
        run = run_config.resolve({**config, "agent": config.get("agent", {}) | fixed})
        settings = _completed(settings, run.task.search_defaults)
        plain = settings_of(settings) | {key: own.get(key) for key in _FUNCTIONS}
        return cls(run.config | {SEARCH: json.loads(json.dumps(plain))}, run, settings)

    @classmethod
    def new(cls, arguments: Mapping[str, Any]) -> "Plan":
        of_run, own = split(arguments, OF_THE_RUN)
        for key in own.keys() - schema_of(SearchSettings):
            raise unknown("setting", key, [*schema_of(SearchSettings), *OF_THE_RUN, "out"])
        return cls.of(run_config.compose(of_run) | {SEARCH: own})

    @classmethod
    def resumed(cls, directory: RunDirectory, changes: Mapping[str, Any]) -> "Plan":
        if SEARCH not in (config := directory.read_config()):
            raise ShapingError(f"{directory.path} holds no search. Resume it with experiments.run.")
        if refused := sorted(changes.keys() - MAY_CHANGE):
            raise ShapingError(
                f"A resumed search keeps its settings, so leave out {', '.join(refused)}. Only "
                f"{', '.join(MAY_CHANGE)} and the workers may change."
            )
        of_run, own = split(changes, OF_THE_RUN)
        return cls.of(config | of_run | {SEARCH: config[SEARCH] | own})

    @property
    def record(self) -> edits.Record:
        return edits.Record(self.config["env"], self.config[SEARCH])

    def is_in(self, path: Path) -> bool:
        """Whether ``path`` holds this search, perhaps with another budget."""

        def fixed(config: Mapping[str, Any]) -> Any:
            own = split(config.get(SEARCH, {}), MAY_CHANGE)[1]
            return own, [config[key] for key in OF_THE_RUN if key not in MAY_CHANGE]

        exists = (directory := RunDirectory(path)).config_file.exists()
        return exists and fixed(directory.read_config()) == fixed(self.config)


def _completed(settings: SearchSettings, defaults: Mapping[str, Any]) -> SearchSettings:
    descriptor = settings.descriptor or defaults.get("descriptor")
    method = settings.method or ("serene" if descriptor and not settings.view else "stax")
    if not descriptor and (method not in LEARNING or settings.bounds):
        raise ShapingError(
            "Set descriptor to a function of the last observation, or to its entries, such as "
            "[0,1]. Or leave out method and bounds, and the search will learn a descriptor."
        )
    if settings.view and method not in LEARNING:
        raise ShapingError(f"{method} learns no descriptor. Leave out view, or set method=stax.")
    return dataclasses.replace(
        settings,
        method=method,
        descriptor=Entries(descriptor) if isinstance(descriptor, tuple) else descriptor,
        view=settings.view or (defaults.get("view") if method in LEARNING else None),
    )
