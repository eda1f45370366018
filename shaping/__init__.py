"""Reward shaping for Gymnasium environments."""

from shaping import kernels
from shaping.combinators import combine
from shaping.conformance import check_shaper
from shaping.contract import Shaper, Spec, State, Transition, static
from shaping.errors import JudgeError, ShapingError
from shaping.features import Choice, Feature, traceable
from shaping.jax_env import JaxEnv
from shaping.potentials.invariant import invariant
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
    "check_shaper",
    "combine",
    "invariant",
    "kernels",
    "make",
    "static",
    "traceable",
    "wrap",
]
