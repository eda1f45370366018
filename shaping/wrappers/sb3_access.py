"""Reaching the steppers of a shaped ``VecEnv``: its own one, or one in each environment."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
)

from shaping.wrappers.step_shaper import StepShaper

_ANSWER = "_holds_shaped_envs"


def layers(env: Any) -> list[Any]:
    """Return ``env`` and each ``VecEnv`` inside it. The last may adapt a batch of another kind."""
    inner = vars(env).get("venv") if isinstance(env, VecEnvWrapper) else None
    return [env, *layers(inner)] if isinstance(inner, VecEnv) else [env]


def own_step_shaper(env: Any) -> StepShaper | None:
    """Return the stepper of the wrapper around the whole ``VecEnv``, if there is one."""
    held = (vars(layer).get("step_shaper") for layer in layers(env))
    return next((step_shaper for step_shaper in held if isinstance(step_shaper, StepShaper)), None)


def is_reachable(env: Any) -> bool:
    """Whether its workers, if it has any, can be asked something now."""
    base = vars(layers(env)[-1])
    return not (base.get("remotes") and (base.get("closed") or base.get("waiting")))


def is_shaped(env: Any) -> bool:
    """Say so safely of any ``VecEnv``. Another library's workers might not survive the question."""
    if own_step_shaper(env):
        return True
    base = layers(env)[-1]
    known = isinstance(base, DummyVecEnv) or type(base) is SubprocVecEnv
    if known and _ANSWER not in vars(base) and is_reachable(base):
        vars(base)[_ANSWER] = base.has_attr("shaping_requirements")
    return bool(vars(base).get(_ANSWER))


def ask(env: Any, function: Callable[..., Any], *arguments: Any, index: int | None = None) -> Any:
    """List ``function(stepper, *arguments)`` of each stepper, or of one environment's."""
    if step_shaper := own_step_shaper(env):
        return [function(step_shaper, *arguments)]
    return env.env_method("with_stepper", function, *arguments, indices=index)
