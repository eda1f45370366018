"""How a task's variables reach generated code."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shaping.core.features import Feature
from shaping.utils.errors import GeneratedCodeError, ShapingError
from shaping.utils.pytree import Tree

HOW_TO_GET_CODE = "a Python file. To have a model write it, use python -m experiments.design"


def only_observation(obs: Any) -> dict[str, Any]:
    return {"obs": obs}


@dataclasses.dataclass(frozen=True)
class Variables(Feature):
    """A feature whose ``encode`` runs generated code on the variables that ``source`` gives.

    One that is ``of_transition`` passes it a pair: the variables after the action, and the action.
    """

    @property
    def why_on_host(self) -> str:
        return "generated code is plain Python"

    def read(self, subject: Any, info: Mapping[str, Any], starting: bool = False) -> Tree:
        if self.of_transition and starting:
            return self.at_reset
        obs = subject.next_obs if self.of_transition else subject
        state = Feature(self.source, lambda value: value).read(obs, info)
        argument = (state, subject.action) if self.of_transition else state
        try:
            return self._guarded(self.encode, argument)
        except ShapingError as error:
            raise GeneratedCodeError(*error.args) from error.__cause__

    @property
    def name(self) -> str:
        return "The generated code"
