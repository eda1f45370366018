"""A reward written by hand."""

from typing import Any, ClassVar

import jax

from shaping.core.contract import Shaper, State, Transition, static
from shaping.core.features import Feature, Source, number, numbers
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite


def aux_setting() -> Any:
    return static(help="a function from one shaping.Transition to a number, or an info key")


def aux_feature(aux: Source) -> Tree:
    if aux in ("good", "misaligned"):
        raise ShapingError(
            f"aux={aux} names a heuristic that experiments.run has for a few tasks, and has not "
            "here. Pass a function of one shaping.Transition, on the command line as module:name."
        )
    return {"aux": Feature(aux, number, of_transition=True, at_reset=0.0, encode_rows=numbers)}


class Heuristic(Shaper, stored_as="Heuristic"):
    r"""The user's own reward, simply added: :math:`b = w \, r_{aux}(s, a, s')`.

    Attributes:
        aux: A function from one ``Transition``, of raw observations, to a number. Or the ``info``
            key of that number.
    """

    name: ClassVar[str] = "heuristic"

    aux: Source = aux_setting()
    weight: Finite = 1.0

    def features(self) -> Tree:
        return aux_feature(self.aux)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * transition.next_features["aux"]
