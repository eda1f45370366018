"""The keyword arguments of ``audit``."""

import dataclasses
from typing import Annotated

from pydantic import Field

from shaping.utils.settings import Finite, Fraction, Natural, Positive, Seed, Size


@dataclasses.dataclass(frozen=True)
class AuditSettings:
    gamma: Annotated[Fraction, Field(gt=0)]
    task_weight: Finite = 1.0
    bootstraps: bool = True
    seed: Annotated[Seed, Field(lt=2**31)] = 0
    training_steps: Size = 1_000_000
    samples: Annotated[Size, Field(le=10**7)] = 60_000
    seconds: Positive = 30.0
    max_states: Annotated[Natural, Field(le=100_000)] = 5000
