"""What can be known of a GPU's training program without a GPU."""

import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from agents.jax_ppo.binding import choose_update
from agents.jax_ppo.compiled_agent import iterate, start
from experiments.runs.run_config import ResolvedConfig
from experiments.speed.agreement import program_parts

_ON_HOST = ("cond", "while", "callback")  # for the first two, the host reads a predicate


def trace(config: ResolvedConfig) -> Any:
    """Trace one iteration as it would be traced for a GPU."""
    model, encoding, inputs = program_parts(config)
    update = choose_update(inputs.shaper, model)
    with mock.patch("jax.default_backend", return_value="gpu"):
        first = jax.eval_shape(functools.partial(start, model, encoding), np.uint32(0), inputs)
        return jax.jit(functools.partial(iterate, model, encoding, update)).trace(first, inputs)


def waits(traced: Any) -> list[str]:
    """Name the operations at which the GPU would wait for the host."""
    names = (equation.primitive.name for equation in _equations(traced.jaxpr.jaxpr))
    return [name for name in names if name.endswith(_ON_HOST)]


def serial_steps(traced: Any) -> list[int]:
    """Return the length of each loop."""
    equations = _equations(traced.jaxpr.jaxpr)
    return [each.params["length"] for each in equations if each.primitive.name == "scan"]


def megabytes(traced: Any) -> dict[str, float]:
    """Return the memory that this machine's compiler plans for the program."""
    plan = traced.lower().compile().memory_analysis()
    parts = {"state": "argument", "results": "output", "temporaries": "temp"}
    return {name: getattr(plan, f"{part}_size_in_bytes") / 1e6 for name, part in parts.items()}


def _equations(jaxpr: Jaxpr) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)
