"""``audit``: whether an agent can exploit a shaped reward."""

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from shaping.auditing.audited_env import AuditedEnv, MakeEncoding, Reward
from shaping.auditing.auditor import Auditor
from shaping.auditing.report import AuditReport
from shaping.auditing.settings import AuditSettings as AuditSettings
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build
from shaping.utils.spaces import default_encoding


def audit(
    env: gym.Env[Any, Any],
    shaper: Reward,
    *,
    gamma: float,
    policies: Mapping[str, Any] | None = None,
    **settings: Any,
) -> AuditReport:
    """Search for behaviour that gets a higher shaped return and a lower task return.

    A small task is solved exactly, which can prove the reward sound. Any other task is sampled,
    which can only find faults.

    Args:
        env: One unshaped environment. The audit steps a copy of it where that is possible.
        shaper: A shaper, a method's name, a wrapped environment's ``.shaper``, or a function
            that wraps an environment, such as your own ``gymnasium.Wrapper`` class.
        gamma: Your agent's discount.
        policies: Trained policies by name, to compare and to start the search from. Each is a
            function from an observation to an action, or has such an ``act`` method.
        **settings: ``task_weight``, ``bootstraps`` and ``seed`` are as for ``wrap``.
            ``max_states`` (5,000) limits the exact part, and ``samples`` (60,000 steps) limits
            the sampled part. Each part also stops after ``seconds`` (30). A bonus that fades
            within ``training_steps`` (1e6) is no lasting exploit.

    Returns:
        A report that prints as text. Its ``verdict`` is "proved", "gameable" or "undecided". It
        has ``ok`` (it is not gameable), ``exact`` (the task was solved), ``findings``,
        ``measures`` and ``save(folder)``.
    """
    return examine(env, shaper, build(AuditSettings, settings | {"gamma": gamma}), policies or {})


def examine(
    env: gym.Env[Any, Any],
    shaper: Reward,
    settings: AuditSettings,
    policies: Mapping[str, Any],
    encoding: MakeEncoding = default_encoding,
) -> AuditReport:
    if not isinstance(env, gym.Env):
        raise ShapingError(
            f"audit got a {type(env).__name__}. Pass one environment, such as gymnasium.make(id)."
        )
    # A wrapper's warnings are about training, and the audit does not train.
    with (
        warnings.catch_warnings(action="ignore"),
        AuditedEnv(env, shaper, settings, encoding) as audited,
    ):
        return Auditor(audited, settings, policies).report()
