"""Reward shaping for Gymnasium environments."""

import os

from shaping import distances, kernels
from shaping.auditing import audit
from shaping.core.combinators import combine
from shaping.core.contract import Extras, Service, Shaper, Spec, State, Transition, static
from shaping.core.features import Choice, Feature, Served, traceable
from shaping.core.jax_env import JaxEnv
from shaping.core.traits import Head, Metric, Traits
from shaping.guards.catalog import guard
from shaping.methods.potentials.potential import Potential
from shaping.registry import available, make
from shaping.runtime.conformance import check_shaper
from shaping.utils.errors import JudgeError, ShapingError
from shaping.wrappers import wrap

# JAX reads this at its first operation, when it would reserve three quarters of a GPU's memory and
# leave a judge, a torch learner or another worker too little.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__all__ = [
    "Choice",
    "Extras",
    "Feature",
    "Head",
    "JaxEnv",
    "JudgeError",
    "Metric",
    "Potential",
    "Served",
    "Service",
    "Shaper",
    "ShapingError",
    "Spec",
    "State",
    "Traits",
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
