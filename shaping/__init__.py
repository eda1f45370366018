"""Reward shaping for Gymnasium environments."""

from shaping.combinators import combine
from shaping.contract import Shaper, Spec, State, Transition, static
from shaping.errors import JudgeError, ShapingError
from shaping.features import Choice, Feature, traceable
from shaping.jax_env import JaxEnv
from shaping.potentials.potential import Potential
from shaping.registry import available, make
from shaping.wrappers import wrap

__all__ = [
    "Choice",
    "Feature",
    "JaxEnv",
    "JudgeError",
    "Potential",
    "Shaper",
    "ShapingError",
    "Spec",
    "State",
    "Transition",
    "available",
    "combine",
    "make",
    "static",
    "traceable",
    "wrap",
]
