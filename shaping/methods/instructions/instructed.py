"""The bases of methods that read an instruction, and of those with a pretrained model."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import jax
import numpy as np
from flax.traverse_util import unflatten_dict
from pydantic import Field, InstanceOf

from shaping.core import upgrades
from shaping.core.contract import Shaper, Spec, Transition, static
from shaping.core.features import Feature, Source, traceable
from shaping.core.words import Vocabulary, mission
from shaping.methods.instructions import preprocessing
from shaping.methods.instructions.fitting import Facts
from shaping.methods.instructions.trajectories import TrajectoryModel
from shaping.storage import archives, caching, demonstrations
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.errors import ShapingError
from shaping.utils.files import check_format
from shaping.utils.pytree import Tree
from shaping.utils.settings import Mark, Size

MODEL_FORMAT = 1


@traceable
def observation(obs: Any) -> Any:
    return obs


class Instructed(Shaper):
    """A method that reads ``instruction``, or else ``goal``, or else the observation's mission.

    Attributes:
        instruction: A function from one observation to a text, or the ``info`` key of that text.
        goal: One instruction for every episode.
    """

    instruction: Source | None = static(None)
    goal: Annotated[str | None, Mark.PROSE] = static(None)

    def _text_feature(self, encode: Callable[[Any], Tree]) -> Feature:
        goal = self.goal
        fixed = mission if goal is None else traceable(lambda obs: goal)
        return Feature(self.instruction or fixed, encode)


@dataclasses.dataclass(frozen=True, eq=False)
class PretrainedModel:
    """A frozen network, and what it was made for.

    Attributes:
        facts: Its ``method``, ``actions`` and held-out ``report``, and what the method adds.
    """

    params: Tree
    facts: Facts

    def __eq__(self, other: object) -> bool:
        """Equal models share their compiled programs."""
        return isinstance(other, PretrainedModel) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @functools.cached_property
    def _digest(self) -> bytes:
        arrays = (np.asarray(array).tobytes() for array in jax.tree.leaves(self.params))
        return hashlib.blake2b(b"".join([json.dumps(self.facts).encode(), *arrays])).digest()

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self.facts["words"]), self.facts["length"])

    @functools.cached_property
    def inputs(self) -> preprocessing.Inputs:
        return tuple(preprocessing.InputSpec(*part) for part in self.facts["sight"])

    def save(self, path: Path) -> None:
        archives.save(path, {"model": self.params}, {"model": self.facts})

    @classmethod
    def of(cls, archive: archives.Archive) -> Self:
        if "model" not in archive.document:
            raise ShapingError(
                f"{archive.path} is not a pretrained model. Name a run's directory, or the file in "
                "it that has the method's name."
            )
        check_format(archive.path, archive.document["model"]["format"], MODEL_FORMAT)
        return cls(unflatten_dict(archive.under("model"), "/"), archive.document["model"])


class Pretrained(Instructed):
    """A method whose frozen model has learned from demonstrations.

    Attributes:
        model: A pretrained model's file, or the directory of a run that used it.
        demonstrations: Or else a Minari dataset to pretrain on. The result is cached.
        episodes: Without either, how many the runner collects from the task's expert.
        updates: The gradient steps of pretraining.
    """

    pretraining_settings: ClassVar[tuple[str, ...]] = ("updates",)
    reads_observations: ClassVar[bool] = True

    # A task's own goal is worded for a judge, and not as the demonstrations are.
    goal: Annotated[str | None, Mark.PROSE] = static(None, from_task=False)
    model: Path | InstanceOf[PretrainedModel] | None = static(None)
    demonstrations: Path | None = static(None)
    episodes: Annotated[Size, Field(le=10**6)] = static(5000)
    updates: Size = static(1000)

    def pretrain(self, demos: Demonstrations, random: np.random.Generator) -> tuple[Tree, Facts]:
        """Return the network's parameters, and the method's own facts."""
        raise NotImplementedError

    @property
    def file_name(self) -> str:
        return f"{self.name}.npz"

    @property
    def frozen(self) -> PretrainedModel:
        assert isinstance(self.model, PretrainedModel), "call bind first"
        return self.model

    def loaded(self) -> Self:
        """Return the method with its model read, or pretrained."""
        if bool(self.model) == bool(self.demonstrations):
            raise ShapingError(
                f"Give {self.name} either a pretrained model, such as a run's directory, or "
                "demonstrations, a Minari dataset such as experiments.demonstrate makes."
            )
        model = self._cached(self.demonstrations) if self.demonstrations else self.model
        if not isinstance(model, PretrainedModel):
            path = Path(model or "").expanduser()
            if path.is_dir():  # the seeds of a run have one model
                path = next(path.glob(f"seed-*/{self.file_name}"), path / self.file_name)
            if not path.is_file():
                raise ShapingError(f"There is no {path}. Name a run that used {self.name}.")
            model = PretrainedModel.of(archives.load(path))
        if not upgrades.identifies(model.facts["method"], self):
            raise ShapingError(
                f"This model was pretrained for {model.facts['method']}, not {self.name}. "
                "Use it with that method, or pretrain another."
            )
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        for name in {*self.pretraining_settings} & model.facts.keys():
            asked, had = getattr(self, name), model.facts[name]
            if asked != defaults[name] and json.dumps(asked).lower() != json.dumps(had).lower():
                raise ShapingError(
                    f"This model was pretrained with {name}={had}. Leave out {name}, or pretrain "
                    "another from demonstrations."
                )
        return self.replace(model=model, demonstrations=None)

    def bind(self, spec: Spec) -> Self:
        actions, method = demonstrations.choices(spec.action_space), super().bind(spec).loaded()
        if actions != method.frozen.facts["actions"]:
            raise ShapingError(
                f"The model of {self.name} knows Discrete({method.frozen.facts['actions']}), and "
                f"this environment has {spec.action_space}. Pretrain one on this environment."
            )
        return method

    def make_model(self, demos: Demonstrations) -> PretrainedModel:
        params, facts = self.pretrain(demos, np.random.default_rng(0))
        return PretrainedModel(params, self._identity | {"actions": demos.actions} | facts)

    @property
    def _identity(self) -> Facts:
        return {"format": MODEL_FORMAT, "method": self.traits().stored_as}

    def _obs_feature(self) -> Feature:
        return Feature(observation, lambda obs: preprocessing.preprocess(self.frozen.inputs, obs))

    def _step_model(
        self, cls: type[TrajectoryModel], memory: Tree, step: Transition, text: Tree
    ) -> Any:
        """Return the frozen model's memory and prediction after ``step``."""
        model, obs = self.frozen, step.next_features["seen"]
        network = cls(model.inputs, model.facts["actions"], model.vocabulary.size)
        return network.apply(model.params, memory, obs, step.action, text, method="step")

    def _cached(self, path: Path) -> PretrainedModel:
        def make() -> tuple[Tree, Facts]:
            model = self.make_model(demonstrations.read(path, self.reads_observations))
            return {"model": model.params}, {"model": model.facts}

        recipe = {name: getattr(self, name) for name in self.pretraining_settings}
        recipe |= self._identity | {"demonstrations": demonstrations.fingerprint(path)}
        return PretrainedModel.of(caching.archive("models", self.name, recipe, make))
