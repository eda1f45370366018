"""The stages before training: demonstrations, and the models that methods pretrain on them."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax

from experiments.runs import directories
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import demonstrations
from shaping.core import words
from shaping.core.features import Feature
from shaping.methods.instructions.instructed import Pretrained
from shaping.storage import caching
from shaping.utils.errors import ShapingError

DEMONSTRATIONS = 1  # count up whenever the same settings would collect other episodes
_FOR_THE_POLICY = ("levels", "encoding", "mission_words", "mission_length")


def with_models(plan: ResolvedConfig, folder: Path | None = None) -> ResolvedConfig:
    """Give each method that needs a model the run's own copy of it, or else make one."""

    def ready(method: Any) -> Any:
        if not isinstance(method, Pretrained):
            return method
        if folder and (kept := folder / method.file_name).exists():
            method = method.replace(model=kept, demonstrations=None)
        elif not (method.model or method.demonstrations):
            method = method.replace(demonstrations=_collected(plan, method))
        return method.loaded()

    return dataclasses.replace(plan, shaper=jax.tree.map(ready, plan.shaper, is_leaf=_is_one))


def keep(plan: ResolvedConfig, folder: Path) -> None:
    """Copy the models into a run's directory, so that it needs no cache."""
    for method in _methods(plan):
        if not (folder / method.file_name).exists():
            method.frozen.save(folder / method.file_name)


def reports(plan: ResolvedConfig) -> dict[str, Any]:
    """Return how each model did on held-out demonstrations, for the summary."""
    found = {method.name: method.frozen.facts["report"] for method in _methods(plan)}
    return {"pretraining": found} if found else {}


def _is_one(part: Any) -> bool:
    return isinstance(part, Pretrained)


def _methods(plan: ResolvedConfig) -> list[Pretrained]:
    return list(filter(_is_one, jax.tree.leaves(plan.shaper, is_leaf=_is_one)))


def _collected(plan: ResolvedConfig, method: Pretrained) -> Path:
    env = {key: value for key, value in plan.config["env"].items() if key not in _FOR_THE_POLICY}
    instruction = Feature(method.instruction or words.mission, words.text_of)
    rules = directories.versions().get("minigrid"), os.environ.get("BABYAI_DONE_ACTIONS")
    texts = _some_texts(plan, instruction) if plan.task.expert else []
    recipe = [DEMONSTRATIONS, env, method.episodes, texts, rules]
    path = caching.path_of("demonstrations", "expert", recipe)
    with caching.making(path):
        if not path.exists():
            settings = demonstrations.Settings(
                path, method.episodes, instruction=method.instruction
            )
            demonstrations.collect(plan.task, None, settings)
    return path


def _some_texts(plan: ResolvedConfig, instruction: Feature) -> list[str]:
    """Return ten instructions, or as many as it takes to vary. They identify the function."""
    texts: list[str] = []
    with plan.task.make() as env:
        while len(texts) < (10 if len(set(texts)) > 1 else 100):
            texts.append(instruction.read(*env.reset(seed=len(texts))))
    if texts[0] and len(set(texts)) == 1:
        raise ShapingError(
            f"This task's instruction is always {texts[0][:100]!r}, so there is nothing to "
            "pretrain on. Set shaping.model to a run on a task whose instructions vary."
        )
    return texts
