"""A reward written by hand."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from shaping.core.contract import Shaper, State, Transition, static
from shaping.core.features import Feature, Source, number, numbers
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite


@dataclasses.dataclass(frozen=True)
class TermFunction:
    """A function that messages call by its term's name, since a lambda has none of its own."""

    name: str
    function: Callable[[Transition], Any]

    def __call__(self, step: Transition) -> Any:
        return self.function(step)

    def __str__(self) -> str:
        return f"of the term {self.name!r}"

    @property
    def traceable(self) -> bool:
        return getattr(self.function, "traceable", False)


class ReadsHeuristic(Shaper, kw_only=True):
    """A method with the user's reward :math:`r_{aux}` as its feature ``"aux"``.

    Attributes:
        aux: A function from one ``Transition``, of raw observations, to a number. Or the ``info``
            key of that number.
    """

    aux: Source = static(help="a function from one shaping.Transition to a number, or an info key")

    def features(self) -> Tree:
        if self.aux in ("good", "misaligned"):
            raise ShapingError(
                f"aux={self.aux} names a heuristic that experiments.run has only for a few tasks. "
                "Pass a function of one shaping.Transition, on the command line as module:name."
            )
        aux = Feature(self.aux, number, of_transition=True, at_reset=0.0, encode_rows=numbers)
        return {"aux": aux}


class Heuristic(ReadsHeuristic, stored_as="Heuristic"):
    r"""The user's own reward, simply added: :math:`b = w \, r_{aux}(s, a, s')`."""

    name = "heuristic"

    weight: Finite = 1.0

    @property
    def _runs_in_numpy(self) -> bool:
        return type(self) is Heuristic

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * transition.next_features["aux"]
