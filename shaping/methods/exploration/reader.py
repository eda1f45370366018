"""The base of the bonuses that read observations as numbers, with every digit that they have."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.core.contract import Shaper, Spec, static
from shaping.core.features import Feature, Source
from shaping.core.upgrades import REMAINDERS
from shaping.nn.wide_numbers import WidePart, remainder
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Width
from shaping.utils.spaces import leaves


@dataclasses.dataclass(frozen=True)
class _WideEncoder:
    """An ``encoder`` setting that is not a function, bound to a space with wide numbers."""

    encoder: Any
    space: Space[Any] = dataclasses.field(hash=False)


class Reader(Shaper):
    """A bonus whose inputs are the observation's arrays, or the numbers that the user picks.

    Attributes:
        encoder: A function from one observation to at most ``dimension`` numbers, or the ``info``
            key of those numbers, which are then read instead of the observation.
        dimension: The size of an embedding.
    """

    encoder: Source | None = static(None)
    dimension: Width = static(32)

    def bind(self, spec: Spec) -> Self:
        encoder, space = self._encoder, spec.observation_space
        if (encoder is None or self.module) and jax.tree.leaves(WidePart.all_of(space)):
            encoder = _WideEncoder(encoder, space)
        return self.replace(encoder=encoder)

    def features(self) -> Tree:
        if isinstance(self.encoder, _WideEncoder):
            parts = WidePart.all_of(self.encoder.space)
            return {REMAINDERS: jax.tree.map(lambda part: part.feature, parts)}
        if self.encoder is None or self.module:
            return {}
        return {"inputs": Feature(self.encoder, functools.partial(_padded, self.dimension))}

    def input_space(self, spec: Spec) -> Space[Any]:
        """Return the space of ``raw_inputs``."""
        if "inputs" in self.features():
            return spaces.Box(-np.inf, np.inf, (self.dimension,), np.float64)
        if not jax.tree.leaves(leaves(spec.observation_space)):
            raise ShapingError(
                f"The observations hold only text, which {self.name} cannot read. Set its "
                "encoder to a function from an observation to numbers."
            )
        return spec.observation_space

    @property
    def module(self) -> Callable[[], nn.Module] | None:
        """Makes the user's flax module, if ``encoder`` is one."""
        if isinstance(encoder := self._encoder, type) and issubclass(encoder, nn.Module):
            return encoder
        return encoder.clone if isinstance(encoder, nn.Module) else None

    @property
    def _encoder(self) -> Any:
        return self.encoder.encoder if isinstance(self.encoder, _WideEncoder) else self.encoder


def raw_inputs(obs: Tree, features: Tree) -> tuple[Tree, Tree]:
    """Return the observation, or the encoder function's numbers, and their remainders."""
    if "inputs" in features:
        return features["inputs"]["numbers"], features["inputs"][REMAINDERS]
    return obs, features.get(REMAINDERS)


def _padded(size: int, value: Any) -> Tree:
    """Encode some numbers as ``size`` floats and their remainders."""
    traced = any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(value))
    xp: Any = jnp if traced else np
    numbers = xp.asarray(value, float).ravel()
    if not 0 < numbers.size <= size:
        raise ValueError(f"got {numbers.size} numbers; return 1 to {size}, or raise `dimension`.")
    numbers = xp.concatenate([numbers, xp.zeros(size - numbers.size)])
    lost = jnp.zeros((size, 2)) if traced else remainder(numbers)
    with np.errstate(over="ignore"):
        return {"numbers": numbers.astype(np.float32), REMAINDERS: lost}
