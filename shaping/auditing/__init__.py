"""``audit``: whether a shaped reward can be gamed."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import gymnasium as gym
from pydantic import Field

from shaping.auditing.audited_env import AuditedEnv, Reward
from shaping.auditing.auditor import Auditor
from shaping.auditing.report import AuditReport
from shaping.utils.errors import ShapingError
from shaping.utils.settings import Finite, Fraction, Natural, Positive, Seed, Size, build
from shaping.utils.spaces import Encoding, default_encoding


@dataclasses.dataclass(frozen=True)
class Settings:
    """The keyword arguments of ``audit``."""

    gamma: Annotated[Fraction, Field(gt=0)]
    task_weight: Finite = 1.0
    bootstraps: bool = True
    seed: Annotated[Seed, Field(lt=2**31)] = 0
    samples: Annotated[Size, Field(le=10**7)] = 60_000
    seconds: Positive = 10.0
    max_states: Annotated[Natural, Field(le=100_000)] = 5000


def audit(
    env: gym.Env[Any, Any],
    shaper: Reward,
    *,
    gamma: float,
    policies: Mapping[str, Any] | None = None,
    **settings: Any,
) -> AuditReport:
    """Look for ways to earn more of the shaped reward and less of the task's.

    The report has ``ok`` and ``findings``, prints as text, and offers ``save(folder)``.

    Args:
        env: One unshaped environment. It is copied if it can be, and otherwise played.
        shaper: A shaper, its name, a wrapped environment's ``.shaper``, or a function from an
            environment to a wrapped one, such as your own ``gymnasium.Wrapper`` class.
        gamma: Your learner's discount.
        policies: Trained ones by name, to set against each other and to start the search from.
            Each is a function from an observation to an action, or has such an ``act``.
        settings: ``task_weight``, ``bootstraps`` and ``seed``, as for ``wrap``. ``max_states``
            (5,000) bounds the exact part, and ``samples`` (60,000 steps) the sampled one. Each
            part also stops after ``seconds`` (10).
    """
    return examine(env, shaper, build(Settings, settings | {"gamma": gamma}), policies or {})


def examine(
    env: gym.Env[Any, Any],
    shaper: Reward,
    settings: Settings,
    policies: Mapping[str, Any],
    encoding: Callable[[gym.Space[Any]], Encoding] = default_encoding,
) -> AuditReport:
    if not isinstance(env, gym.Env):
        raise ShapingError(
            f"audit got a {type(env).__name__}. Pass one environment, such as gymnasium.make(id)."
        )
    terms = settings.gamma, settings.task_weight, settings.bootstraps, settings.seed
    # A wrapper's warnings are about training, which this play is not.
    with (
        warnings.catch_warnings(action="ignore"),
        AuditedEnv(env, shaper, *terms, encoding) as subject,
    ):
        limits = settings.samples, settings.seconds, settings.max_states
        return Auditor(subject, settings.seed, *limits, policies).report()
