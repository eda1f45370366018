"""Whether a model and its shaped environment fit each other."""

import math
import warnings
from typing import Any

from shaping.utils.errors import ShapingError
from shaping.wrappers.sb3_access import ask, own_step_shaper
from shaping.wrappers.step_shaper import LearnerRequirements, StepShaper

DEFAULT_CLIP = 10.0  # VecNormalize's


def checked_requirements(model: Any) -> LearnerRequirements:
    """Return what ``model``'s shaping requires, and refuse a model that does not meet it."""
    env = model.get_env()
    if not (own_step_shaper(env) or env.has_attr("shaping_requirements")):
        raise ShapingError("This model's environment is not shaped. Pass it through shaping.wrap.")
    if hasattr(model, "final_gamma"):  # it may have been saved while its discount grew
        ask(env, StepShaper.set_discount, model.gamma)
    requirements: LearnerRequirements = ask(env, StepShaper.meet, model.gamma)[0]
    buffer = getattr(model, "replay_buffer", None)
    for gamma in requirements.discounts:
        if abs(gamma - model.gamma) > 1e-7:
            raise ShapingError(
                f"The shaper uses gamma={gamma} but the model uses {model.gamma}, which can change "
                f"the optimal policy. Pass gamma={model.gamma} to shaping.wrap."
            )
    bootstraps = getattr(buffer, "handle_timeout_termination", True)
    if requirements.discounts and requirements.bootstraps != bootstraps:
        raise ShapingError(
            f"This model {'adds' if bootstraps else 'does not add'} V(s') at a time limit, and the "
            f"shaper expects otherwise. Pass bootstraps={bootstraps} to shaping.wrap."
        )
    normalizer = model.get_vec_normalize_env()
    if requirements.has_guarantee and normalizer and normalizer.norm_reward:
        if normalizer.clip_reward == DEFAULT_CLIP:  # which nobody chose, and voids the guarantee
            normalizer.clip_reward = math.inf
        if normalizer.clip_reward < math.inf:
            warnings.warn(
                f"VecNormalize clips rewards at {normalizer.clip_reward}, so the shaping may "
                "change the optimal policy. Leave out clip_reward."
            )
    return requirements
