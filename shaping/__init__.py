"""Reward shaping for Gymnasium environments."""

from shaping import distances, kernels
from shaping.auditing import audit
from shaping.combinators import combine
from shaping.conformance import check_shaper
from shaping.contract import Shaper, Spec, State, Transition, static
from shaping.errors import JudgeError, ShapingError
from shaping.features import Choice, Feature, traceable
from shaping.guards.catalog import guard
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
    "audit",
    "available",
    "check_shaper",
    "combine",
    "distances",
    "guard",
    "kernels",
    "make",
    "static",
    "traceable",
    "wrap",
]
