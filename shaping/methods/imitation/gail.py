"""GAIL, and goalGAIL."""

from typing import Annotated, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from pydantic import Field

from shaping.core.contract import Spec, State, Transition, static
from shaping.core.goals import ACHIEVED, DESIRED, has_goals
from shaping.methods.imitation.adversarial import Adversarial, Discriminator
from shaping.nn.encoders import Encoder
from shaping.nn.networks import MLP
from shaping.storage.steps import Steps
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Fraction, NonNegative, Positive, Size


class StepClassifier(Discriminator):
    """Reads the state, the action or else the change of state, and whether the episode ended."""

    def setup(self) -> None:
        self.observations, self.actions = (
            Encoder(self.observation_space),
            Encoder(self.action_space),
        )
        self.layers = MLP(self.hidden)

    def read(self, steps: Steps) -> jax.Array:
        here = self.observations(steps.obs)
        if self.knows_actions:
            move = self.actions(steps.action)
        else:
            move = self.observations(steps.next_obs) - here
        return jnp.c_[here, move, steps.terminated]

    def logit(self, inputs: jax.Array, gamma: Array) -> jax.Array:
        return self.layers(inputs, 1)[:, 0]


class GAIL(Adversarial, stored_as="GAIL"):
    r"""Generative adversarial imitation (Ho and Ermon, 2016): :math:`b = -w \log (1 - D)`."""

    name = "gail"
    discriminator = StepClassifier

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * nn.softplus(self.logit(state, transition)) * self.stay(transition)


class GoalGAIL(Adversarial, stored_as="GoalGAIL"):
    r"""GAIL in hindsight (Ding et al., 2019): :math:`b = w \, 2^{-t / h} \log D`.

    Attributes:
        relabelled: The share of steps, the expert's and the agent's, that the discriminator sees
            with a goal that was achieved later in their episode.
        half_life: :math:`h`, in environment steps.
    """

    name = "goalgail"
    discriminator = StepClassifier

    penalty: NonNegative = 0.01
    epochs: Annotated[Size, Field(le=64)] = static(16)
    relabelled: Fraction = 0.5
    half_life: Positive = 2e4

    def bind(self, spec: Spec) -> Self:
        if not has_goals(spec.observation_space):
            raise ShapingError(
                f"goalgail needs a Dict observation with {ACHIEVED!r} and {DESIRED!r}, and this "
                f"task has {spec.observation_space}. Use gail for a task without goals."
            )
        return super().bind(spec)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        logit = self.logit(state, _unending(transition))
        return self.weight * 0.5 ** (state.shared.steps / self.half_life) * nn.log_sigmoid(logit)

    def drawn(self, steps: Steps, key: jax.Array) -> Steps:
        keys = jax.random.split(key, 3)
        now = steps.at(rows := steps.draw(keys[0], self.batch_size))
        then = steps.at(rows + jax.random.randint(keys[1], rows.shape, 0, now.later + 1))
        swapped = jax.random.bernoulli(keys[2], self.relabelled, rows.shape)
        goal = jax.vmap(optax.tree.where)(swapped, then.next_obs[ACHIEVED], now.obs[DESIRED])
        now = now.replace(obs=now.obs | {DESIRED: goal}, next_obs=now.next_obs | {DESIRED: goal})
        return _unending(now)


def _unending(steps: Tree) -> Tree:
    """Whether an episode ended says nothing about another goal."""
    return steps.replace(terminated=jnp.zeros_like(steps.terminated))
