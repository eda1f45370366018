"""The settings of a search."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator

from shaping.utils.errors import ShapingError
from shaping.utils.settings import Finite, Mark, Natural, Positive, Size, Width

MethodName = Literal["ns", "taxons", "serene", "stax", "ppga", "map_elites", "random"]
LEARNING = ("taxons", "stax")  # the methods that learn their own descriptor
OfObservation = Callable[[Any], Any]


def _written_as(form: str) -> WrapValidator:
    def check(value: Any, convert: Callable[[Any], Any]) -> Any:
        try:
            return convert(value)
        except ValidationError:
            raise ShapingError(f"Write {form}.") from None

    return WrapValidator(check)


_PAIRS = "a rising pair for each entry of the descriptor, such as [[0,1],[-5,5]]"
_DESCRIPTOR, _BOUNDS = map(_written_as, ["module:function, or indices such as [0,1]", _PAIRS])


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    """What ``experiments.search`` takes, besides the task.

    Attributes:
        method: By default ``serene``, or ``stax`` if there is no descriptor.
        descriptor: A function of an episode's last observation, or the indices of its entries.
        view: The function of that observation from which a descriptor is learned.
        bounds: The lowest and the highest value of each entry of the descriptor.
        cells: Of the archive, which keeps the best policy in each.
        evaluations: The budget of episodes.
        steps: A budget of environment steps, if that is to run out first.
        population: The number of parents. Each has two children in a generation.
        spread, mutation: The standard deviations of the first genes, and of their mutations.
        hidden: The widths of a policy's hidden layers, by default 8 and 8, or PPO's for PPGA.
        updates: Of PPO, for each of PPGA's gradients.
    """

    method: MethodName | None = None
    descriptor: Annotated[OfObservation | tuple[Natural, ...] | None, _DESCRIPTOR] = None
    view: OfObservation | None = None
    bounds: Annotated[tuple[tuple[Finite, Finite], ...] | None, _BOUNDS] = None
    cells: Annotated[int, Field(ge=4, le=10**5)] = 2500
    evaluations: Annotated[Size, Field(lt=2**31), Mark.MAY_CHANGE_ON_RESUME] = 50_000
    steps: Annotated[Size, Mark.MAY_CHANGE_ON_RESUME] | None = None
    population: Annotated[int, Field(ge=4, le=10**4)] = 100
    spread: Positive = 1.0
    mutation: Positive = 0.2
    hidden: Annotated[tuple[Width, ...], Field(min_length=1, max_length=16)] | None = None
    updates: Size = 3

    def __post_init__(self) -> None:
        if any(low >= high for low, high in self.bounds or ()):
            raise ShapingError(f"In bounds: Write {_PAIRS}.")
