"""CARD: generated code that computes each step's reward."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Shaper, State, Transition, static
from shaping.core.features import Source
from shaping.methods.generated_code.checks import RewardCode
from shaping.methods.generated_code.program import Program
from shaping.methods.generated_code.variables import HOW_TO_GET_CODE, Variables, only_observation
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite


class CARD(Shaper, stored_as="CARD"):
    r"""The reward that CARD designs (Sun et al., 2024): :math:`b = w \, \text{reward}(s', a)`.

    Attributes:
        code: Defines ``reward(state, action)``, which returns a total and its named parts.
        state: A function from one observation to the variables that the code reads, or the
            ``info`` key of those. They are read after the action.
    """

    name: ClassVar[str] = "card"

    code: RewardCode = static(help=HOW_TO_GET_CODE)
    state: Source = static(only_observation, from_task=True)
    weight: Finite = 1.0

    def features(self) -> Tree:
        encode = functools.partial(_total, Program(self.code, "reward"))
        return {"reward": Variables(self.state, encode, of_transition=True, at_reset=np.float32(0))}

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * jnp.asarray(transition.next_features["reward"])


def _total(program: Program, arguments: tuple[Any, Any]) -> np.float32:
    return np.float32(program(*arguments)[0])
