"""``wrap``: one line that shapes an environment's reward."""

import sys
from typing import Any, TypeVar, cast

import gymnasium as gym

from shaping.core.contract import Shaper
from shaping.core.frozen import Frozen
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build
from shaping.wrappers.env_spec import shaper_of
from shaping.wrappers.single import ShapedEnv
from shaping.wrappers.step_shaper import ALREADY_SHAPED, Options
from shaping.wrappers.vector import ShapedVectorEnv

E = TypeVar("E")


def refuse_shaped(env: Any, remedy: str = "") -> None:
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if isinstance(env, ShapedEnv | ShapedVectorEnv):
            raise ShapingError(
                f"This environment is shaped. {remedy}" if remedy else ALREADY_SHAPED
            )
        if isinstance(env, gym.wrappers.Autoreset):
            raise ShapingError(
                "Autoreset's step that only resets would be shaped. Put Autoreset outside wrap."
            )
        env = env.env
    holds_envs = isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if holds_envs and any(env.call("has_wrapper_attr", "shaping_requirements")):
        raise ShapingError(ALREADY_SHAPED)


def wrap(
    env: E,
    shaper: Shaper | str,
    *,
    gamma: float | None = None,
    task_weight: float | None = None,
    seed: int = 0,
    bootstraps: bool = True,
    update_every: int = 128,
) -> E:
    """Return ``env`` with the reward ``task_weight * task + shaping``.

    ``info["task_reward"]`` and ``info["shaping"]`` (stream name to float) hold the parts.
    The result's ``.shaper`` offers ``save``, ``load``, ``freeze`` and ``summary``.

    Args:
        env: A Gymnasium environment or vector environment, or a stable-baselines3 ``VecEnv``.
        shaper: A shaper, or a name from ``available()``.
        gamma: Your agent's discount. A potential takes it, and refuses another.
        task_weight: Scales the task's reward; 0 switches it off. It is 1, but for a reward from
            ``load_reward``, which brings the weight that it was learned with.
        seed: Seeds the shaper. The environment's random stream is untouched.
        bootstraps: Whether your agent adds ``V(s')`` at a time limit, as stable-baselines3 does.
        update_every: Calls of ``step`` between the shaper's updates, in which it learns.
    """
    method = shaper_of(shaper)
    refuse_shaped(env)
    if task_weight is None:
        task_weight = method.task_weight if isinstance(method, Frozen) else 1.0
    settings: dict[str, Any] = {
        "gamma": gamma,
        "task_weight": task_weight,
        "seed": seed,
        "bootstraps": bootstraps,
        "update_every": update_every,
    }
    options = build(Options, settings)
    if isinstance(env, gym.vector.VectorEnv):
        return cast(E, ShapedVectorEnv(env, method, options))
    if isinstance(env, gym.Env):
        return cast(E, ShapedEnv(env, shaper if isinstance(shaper, str) else method, options))
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")  # whoever has a VecEnv imported it
    if sb3 and isinstance(env, sb3.VecEnv):
        from shaping.wrappers.sb3_vector import ShapedVecEnv

        return cast(E, ShapedVecEnv(env, method, options))
    raise ShapingError(
        f"wrap got a {type(env).__name__}. Pass a gymnasium.Env, such as gymnasium.make(id), "
        "a gymnasium.vector.VectorEnv or a stable-baselines3 VecEnv."
    )
