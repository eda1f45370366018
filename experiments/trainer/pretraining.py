"""The stages before training: demonstrations, and the models that methods pretrain on them."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax

from envs.task import Task
from experiments.runs import directories
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer.demonstrations import Settings, collect, instruction_feature
from shaping.core.frozen import Frozen
from shaping.core.words import mission
from shaping.methods.instructions.instructed import Pretrained
from shaping.storage import caching
from shaping.storage.demonstrated import Demonstrated
from shaping.storage.recorded_steps import RecordedSteps
from shaping.utils.errors import ShapingError

CACHE_VERSION = 1  # Increase it whenever the same settings would collect other episodes.
_POLICY_ONLY = ("levels", "encoding", "mission_words", "mission_length")


def with_models(config: ResolvedConfig, folder: Path | None = None) -> ResolvedConfig:
    """Give each method that needs a model or a dataset the run's own copy, or else make one."""

    def ready(method: Any) -> Any:
        if isinstance(method, Demonstrated):
            return _with_steps(config.task, method, folder)
        if not isinstance(method, Pretrained):
            return method
        if folder and (kept := folder / method.file_name).exists():
            method = method.replace(model=kept, demonstrations=None)
        elif not (method.model or method.demonstrations):
            method = method.replace(demonstrations=_collected(config, method))
        return method.loaded()

    shaper = jax.tree.map(ready, config.shaper, is_leaf=_needs_data)
    return dataclasses.replace(config, shaper=shaper)


def keep(config: ResolvedConfig, folder: Path) -> None:
    """Copy the models and the datasets' steps into a run's directory, so that it needs no other."""
    for method in _methods(config):
        if not (path := folder / method.file_name).exists():
            (method.frozen if isinstance(method, Pretrained) else method.recorded).save(path)


def reports(config: ResolvedConfig) -> dict[str, Any]:
    """Return how each model did on held-out demonstrations, for the summary."""
    pretrained = (method for method in _methods(config) if isinstance(method, Pretrained))
    found = {method.name: method.frozen.facts["report"] for method in pretrained}
    return {"pretraining": found} if found else {}


def _needs_data(part: Any) -> bool:
    """Stop at a frozen reward too, because the method inside it has finished learning."""
    return isinstance(part, Pretrained | Demonstrated | Frozen)


def _methods(config: ResolvedConfig) -> list[Pretrained | Demonstrated]:
    parts = jax.tree.leaves(config.shaper, is_leaf=_needs_data)
    return [part for part in parts if isinstance(part, Pretrained | Demonstrated)]


def _with_steps(task: Task, method: Demonstrated, folder: Path | None) -> Demonstrated:
    with task.make() as env:
        encoding, actions = task.encoding(env.observation_space), env.action_space
    if folder and (kept := folder / method.file_name).exists():
        return method.replace(demonstrations=RecordedSteps.load(kept, encoding.space, actions))
    return method.loaded(env.observation_space, encoding, actions)


def _collected(config: ResolvedConfig, method: Pretrained) -> Path:
    env = {key: value for key, value in config.config["env"].items() if key not in _POLICY_ONLY}
    rules = directories.versions().get("minigrid"), os.environ.get("BABYAI_DONE_ACTIONS")
    texts = _some_texts(config.task, method) if config.task.expert else []
    recipe = [CACHE_VERSION, env, method.episodes, texts, rules]
    path = caching.path_of("demonstrations", "expert", recipe)
    with caching.making(path):
        if not path.exists():
            settings = Settings(path, method.episodes, instruction=method.instruction or mission)
            collect(config.task, None, settings)
    return path


def _some_texts(task: Task, method: Pretrained) -> list[str]:
    """Return ten instructions, or more until they vary. They identify the function in the cache."""
    instruction = instruction_feature(method.instruction)
    texts: list[str] = []
    with task.make() as env:
        while len(texts) < (10 if len(set(texts)) > 1 else 100):
            texts.append(instruction.read(*env.reset(seed=len(texts))))
    if texts[0] and len(set(texts)) == 1:
        raise ShapingError(
            f"This task's instruction is always {texts[0][:100]!r}, so there is nothing to "
            "pretrain on. Set shaping.model to a run on a task whose instructions vary."
        )
    return texts
