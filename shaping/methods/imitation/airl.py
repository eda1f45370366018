"""AIRL, with the model of the agent's policy that it needs."""

from typing import Annotated, Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from gymnasium import spaces
from jax.scipy.special import log_ndtr
from jax.scipy.stats import norm
from pydantic import Field

from shaping.core.contract import Spec, State, Transition, static
from shaping.methods.imitation.adversarial import Adversarial, Discriminator, cross_entropy
from shaping.nn.encoders import Encoder, from_start, symbol_ranges
from shaping.nn.networks import MLP
from shaping.storage.steps import Steps
from shaping.utils.batching import select
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import NonNegative, Size

LEAST_LOG_PROBABILITY, LEAST_SPREAD = -10.0, 0.02


class ActionModel(nn.Module):
    """Returns the log-probability ``[N]`` of an action, and the likeliest action.

    Continuous actions are rescaled, and taken for normal variables that are clipped to the bounds.
    """

    space: spaces.Space[Any]
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        mlp, taken = MLP(self.hidden, name="MLP_0"), action.reshape(len(x), -1)
        if ranges := symbol_ranges(self.space):
            exists = jnp.arange(ranges[1].max()) < ranges[1][:, None]
            logits = mlp(x, exists.size).reshape(len(x), *exists.shape)
            each = nn.log_softmax(jnp.where(exists, logits, -1e9))
            likeliest = each.argmax(axis=-1) + ranges[0]
            each = jnp.take_along_axis(each, from_start(taken, ranges[0])[..., None], -1)[..., 0]
        else:
            likeliest, spread = jnp.split(mlp(x, 2 * taken.shape[1]), 2, axis=1)
            spread = LEAST_SPREAD + nn.softplus(spread)
            each = norm.logpdf(taken, likeliest, spread)
            if isinstance(self.space, spaces.Box) and self.space.is_bounded():
                beyond = log_ndtr(jnp.sign(taken) * (likeliest - taken) / spread)
                each, likeliest = (
                    jnp.where(abs(taken) > 0.9999, beyond, each),
                    likeliest.clip(-1, 1),
                )
        return each.sum(axis=1), likeliest.reshape(action.shape).astype(action.dtype)


def _logit(g: MLP, h: MLP, inputs: Tree, gamma: Array) -> jax.Array:
    here, there, judged, log_pi = inputs
    f = g(judged, 1) + gamma * h(there, 1) - h(here, 1)
    return f[:, 0] - log_pi


class RewardAndPotential(Discriminator):
    def setup(self) -> None:
        self.observations = Encoder(self.observation_space)
        self.g, self.h = MLP(self.hidden), MLP(self.hidden)
        self.policy = ActionModel(self.action_space, self.hidden)
        self.inverse = ActionModel(self.action_space, self.hidden)

    def read(self, steps: Steps) -> Tree:
        here, there = self.observations(steps.obs), self.observations(steps.next_obs)
        log_pi = self.policy(here, steps.action)[0].clip(LEAST_LOG_PROBABILITY)
        return here, there, self.judged(steps), jax.lax.stop_gradient(log_pi)

    def logit(self, inputs: Tree, gamma: Array) -> jax.Array:
        return _logit(self.g, self.h, inputs, gamma)

    def judged(self, steps: Steps) -> jax.Array:
        """Return what ``g`` reads."""
        return jnp.c_[self.observations(steps.next_obs), steps.terminated]

    def reward(self, steps: Steps) -> jax.Array:
        return self.g(self.judged(steps), 1)[:, 0]

    def own_loss(self, experts: Steps, agents: Steps, gamma: Array) -> jax.Array:
        here = jax.lax.stop_gradient(self.observations(agents.obs))
        loss = -self.policy(here, agents.action)[0].mean()
        return loss if self.knows_actions else loss - self._cause(agents)[0].mean()

    def completed(self, experts: Steps) -> Steps:
        return experts if self.knows_actions else experts.replace(action=self._cause(experts)[1])

    def _cause(self, steps: Steps) -> tuple[jax.Array, jax.Array]:
        here, there = self.observations(steps.obs), self.observations(steps.next_obs)
        return self.inverse(jax.lax.stop_gradient(jnp.c_[here, there - here]), steps.action)


class SmoothAndSharp(RewardAndPotential):
    """Adds a second ``g`` and ``h``, which have no gradient penalty, and pay the agent.

    A sharp ``g`` has peaks that trap a fresh agent under other dynamics, so the smooth one is
    exported. But a smooth one is too coarse to hold the imitating agent to the expert's steps.
    """

    def setup(self) -> None:
        super().setup()
        self.sharp_g, self.sharp_h = MLP(self.hidden), MLP(self.hidden)

    def paid(self, inputs: Tree, gamma: Array) -> jax.Array:
        return _logit(self.sharp_g, self.sharp_h, inputs, gamma)

    def own_loss(self, experts: Steps, agents: Steps, gamma: Array) -> jax.Array:
        logits = (self.paid(self.read(x), gamma) for x in (self.completed(experts), agents))
        return super().own_loss(experts, agents, gamma) + cross_entropy(*logits)


class AIRL(Adversarial, stored_as="AIRL"):
    r"""Adversarial inverse RL (Fu, Luo and Levine, 2018).

    .. math:: b = w \operatorname{logit} D = w \, (g(s') + \gamma h(s') - h(s) - \log \pi(a | s))

    A shaper cannot ask the agent for :math:`\pi`, so that is fitted to the steps in its memory.
    """

    name = "airl"
    discriminator = SmoothAndSharp

    penalty: NonNegative = 0.3
    # With less, g forgets the states that the agent has left behind, where a fresh agent starts.
    memory: Annotated[Size, Field(le=2**18)] = static(2**17)

    def bind(self, spec: Spec) -> Self:
        if not isinstance(spec.action_space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
            raise ShapingError(
                f"{self.name} cannot model actions in {spec.action_space}. Use gail, or wrap "
                "the environment so that its actions are Box, Discrete or MultiDiscrete."
            )
        return super().bind(spec)

    def remembered(self, earlier: Steps, rollout: Transition) -> Steps:
        """Once the memory is full, its first quarter stays.

        Otherwise ``g`` forgets that a beginner's states are poor, and the agent returns to them.
        """
        stays = (jnp.arange(len(earlier)) < len(earlier) // 4) & earlier.valid.all()
        return select(stays, earlier, earlier.followed_by(rollout))

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        if self.demonstrations:
            reward = self.logit(state, transition)
        else:  # an exported reward is g alone, which does not depend on the dynamics
            reward = state.shared.model.reward(state.shared.inputs(transition))
        return self.weight * reward * self.stay(transition)
