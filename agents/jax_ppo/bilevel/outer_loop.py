"""The bi-level update: PPO's update of the policy, and a gradient step on the reward."""

import dataclasses

import jax
import jax.numpy as jnp

from agents.jax_ppo import heads
from agents.jax_ppo.bilevel import gradients
from agents.jax_ppo.iteration import Batch, Updated, rewards_by_head, update_policy
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.update import TrainState, advantages_by_head, lr_fraction, replay, standardized
from shaping.core.combinators import Member
from shaping.core.contract import Metrics, Shaper, State, Transition
from shaping.methods.learned.bilevel import BiLevel, BiLevelState
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree


def check(shaper: Shaper, model: PolicyModel) -> None:
    """Refuse settings that would silently defeat a bi-level method. ``shaper`` is bound."""
    member = Member.find(shaper, BiLevel)
    if member is None or "critic" in shaper.traits().needs:
        raise ShapingError(
            "A bi-level method must be used alone or once in a sum, without invariant, adops or "
            "airs. Leave those out."
        )
    if member.stream in heads.own_heads(model.settings):
        raise ShapingError(
            f"{member.stream} is learned with the task's reward. "
            f"Leave out agent.heads.{member.stream}."
        )
    if model.settings.initial_gamma is not None and member.method.learns_discount:
        raise ShapingError(
            f"{member.stream} learns its discount. Leave out agent.initial_gamma, or set "
            "learn_discount=false."
        )
    if shaper.traits().discounts and member.method.learns_discount:
        raise ShapingError(
            "A potential keeps the optimal policy at one discount only. "
            f"Set shaping.{member.stream}.learn_discount=false."
        )


def bilevel_update(
    model: PolicyModel, shaper: Shaper, learner: TrainState, state: State, batch: Batch
) -> Updated:
    """The ``PolicyUpdate`` that also takes a gradient step on the reward."""
    member = Member.find(shaper, BiLevel)
    assert member
    method, batch = member.method, batch._replace(transitions=member.seen(batch.transitions))
    reward = method.observe(member.state(state).shared, batch.transitions)
    levels = Levels(model, learner, method, member.stream, reward, batch)
    gradient, (learner, metrics) = levels.gradient()
    described = method.describe(reward, levels.steps)
    metrics |= {f"shaping/{member.prefix}{name}": value for name, value in described.items()}
    reward = method.ascend(reward, gradient, lr_fraction(model.settings, batch.progress))
    return learner, member.put(state, State(reward)), metrics


@dataclasses.dataclass(frozen=True)
class Levels:
    """The objectives on one rollout. ``theta`` is the policy's weights and ``phi`` the reward's."""

    model: PolicyModel
    learner: TrainState
    method: BiLevel
    stream: str
    reward: BiLevelState
    batch: Batch

    @property
    def steps(self) -> Transition:
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), self.batch.transitions)

    def gradient(self) -> tuple[Tree, tuple[TrainState, Metrics]]:
        """Return the outer objective's gradient by ``phi``, and the result of PPO's update."""
        theta, phi = self.learner.weights.params, self.reward.params
        if series := self.method.series:
            gradient = gradients.implicit(self.inner, self.outer, theta, phi, series)
            return gradient, self.update(phi)[1]
        return gradients.through_update(self.update, self.outer, phi)

    def outer(self, theta: Tree) -> jax.Array:
        """The task's advantages, weighted by the probability ratio under ``theta``."""
        experience, settings = self.batch.experience, self.model.settings
        by_head = rewards_by_head(settings, self.batch)
        advantage = advantages_by_head(settings, experience, by_head, self.batch.discounts)[..., -1]
        policy = replay(self.model, self.learner.weights.replace(params=theta), experience)[0]
        ratio = jnp.exp(policy.log_prob(experience.action) - experience.log_prob)
        # Not standardised: once the task is solved, that would steer the reward by noise.
        return (ratio * (advantage - advantage.mean())).mean()

    def inner(self, theta: Tree, phi: Tree) -> jax.Array:
        """The policy gradient's surrogate under the learned reward, with PPO's entropy bonus."""
        experience, settings = self.batch.experience, self.model.settings
        batch = self._rescored(phi)
        reward = rewards_by_head(settings, batch)
        by_head = advantages_by_head(settings, experience, reward, batch.discounts)
        advantage = standardized(heads.policy_sum(settings, by_head))
        policy = replay(self.model, self.learner.weights.replace(params=theta), experience)[0]
        gain = policy.log_prob(experience.action) * advantage
        return (gain + settings.entropy_weight * policy.entropy()).mean()

    def update(self, phi: Tree) -> tuple[Tree, tuple[TrainState, Metrics]]:
        learner, metrics = update_policy(self.model, self.learner, self._rescored(phi))
        return learner.weights.params, (learner, metrics)

    def _rescored(self, phi: Tree) -> Batch:
        """Return the batch with the reward that ``phi`` gives, and any learned discount."""
        state, batch = State(self.reward.replace(params=phi)), self.batch
        bonus = self.method.score(state, self.steps, ()).reshape(batch.transitions.reward.shape)
        streams = batch.streams | {self.stream: bonus}
        if (learned := self.method.discount(state)) is not None:
            others = heads.discounts(self.model.settings)[1:]
            batch = batch._replace(discounts=jnp.append(learned, others))
        return batch._replace(streams=streams)
