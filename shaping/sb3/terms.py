"""Whether a model and its shaped environment fit each other."""

import math
import warnings
from typing import Any

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.vec_env import unwrap_vec_wrapper

from shaping.errors import ShapingError
from shaping.sb3.vec_env import ShapedVecEnv
from shaping.wrappers.stepper import Terms, refuse_relabelling


def agreed_terms(model: Any) -> Terms:
    """Return the terms of ``model``'s shaping, and refuse a model that breaks them."""
    env = model.get_env()
    if wrapper := unwrap_vec_wrapper(env, ShapedVecEnv):
        terms: Terms = wrapper.stepper.terms
    elif env.has_attr("shaping_terms"):
        terms = env.get_attr("shaping_terms")[0]
    else:
        raise ShapingError("This model's environment is not shaped. Pass it through shaping.wrap.")
    buffer = getattr(model, "replay_buffer", None)
    if isinstance(buffer, HerReplayBuffer):
        refuse_relabelling()
    for gamma in terms.discounts:
        if abs(gamma - model.gamma) > 1e-7:
            raise ShapingError(
                f"The shaper uses gamma={gamma} but the model uses {model.gamma}, which can change "
                f"the optimal policy. Pass gamma={model.gamma} to shaping.wrap."
            )
    bootstraps = getattr(buffer, "handle_timeout_termination", True)
    if terms.discounts and terms.bootstraps != bootstraps:
        raise ShapingError(
            f"This model {'adds' if bootstraps else 'does not add'} V(s') at a time limit, and the "
            f"shaper expects otherwise. Pass bootstraps={bootstraps} to shaping.wrap."
        )
    normalizer = model.get_vec_normalize_env()
    if (
        terms.discounts
        and normalizer
        and normalizer.norm_reward
        and normalizer.clip_reward < math.inf
    ):
        warnings.warn(
            "VecNormalize clips rewards, so the shaping may change the optimal policy. "
            "Pass it clip_reward=math.inf.",
            stacklevel=1,
        )
    return terms
