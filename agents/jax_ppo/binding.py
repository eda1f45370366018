"""Setting up a shaper for PPO."""

from agents.jax_ppo import heads
from agents.jax_ppo.iteration import PolicyUpdate, plain_update
from agents.jax_ppo.model import PolicyModel
from shaping.core.contract import Shaper, Spec
from shaping.runtime.bound_shaper import BoundShaper


def shaper_spec(model: PolicyModel, task_weight: float = 1.0) -> Spec:
    spaces, settings = (model.network.observation_space, model.network.action_space), model.settings
    offers = frozenset({"rollouts", "critic", "gradients"})
    return Spec(*spaces, settings.num_envs, settings.gamma, offers=offers, task_weight=task_weight)


def bind(shaper: Shaper, model: PolicyModel, task_weight: float) -> BoundShaper:
    """Bind ``shaper`` to PPO, and refuse settings that would silently defeat it."""
    bound = BoundShaper(shaper, shaper_spec(model, task_weight))
    heads.check_guarantees(model.settings, bound.method)
    choose_update(bound.method, model)
    return bound


def choose_update(shaper: Shaper, model: PolicyModel) -> PolicyUpdate:
    """Return PPO's own update, or the bi-level one if the bound ``shaper`` needs gradients."""
    if "gradients" not in shaper.traits().needs:
        return plain_update
    from agents.jax_ppo.bilevel import outer_loop

    outer_loop.check(shaper, model)
    return outer_loop.bilevel_update
