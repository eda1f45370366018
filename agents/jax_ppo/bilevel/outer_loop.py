"""One rollout's work on both levels: PPO's update, and a step for the reward."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from agents.jax_ppo import heads
from agents.jax_ppo.bilevel import gradients
from agents.jax_ppo.iteration import learn, rewards_by_head, shaper_spec
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.update import (
    Experience,
    TrainState,
    advantages_by_head,
    pace,
    replay,
    standardized,
)
from shaping.core.combinators import Member
from shaping.core.contract import Metrics, Shaper, State, Streams, Transition
from shaping.methods.learned.bilevel import BiLevel, BiLevelState
from shaping.runtime.bound_shaper import BoundShaper
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree


class Batch(NamedTuple):
    """A scored rollout, and what else its update takes."""

    experience: Experience
    rollout: Transition
    streams: Streams
    task_weight: Array
    key: jax.Array
    progress: Array


def member_of(shaper: Shaper) -> Member[BiLevel] | None:
    """Return the part of ``shaper`` that the outer loop teaches, if any wants it."""
    if "gradients" not in shaper.traits().needs:
        return None
    member = Member.find(shaper, BiLevel)
    if member is None or "critic" in shaper.traits().needs:
        raise ShapingError(
            "A bi-level method stands alone or once in a sum, without invariant, adops or airs. "
            "Leave those out."
        )
    return member


def fit(shaper: Shaper, model: PolicyModel, task_weight: float = 1.0) -> BoundShaper:
    """Fit ``shaper`` to the learner, or refuse what the learner would silently undo."""
    bound = BoundShaper(shaper, shaper_spec(model, task_weight))
    heads.check_guarantees(model.network.settings, bound.method)
    check(bound.method, model)
    return bound


def check(shaper: Shaper, model: PolicyModel) -> None:
    """Refuse what a bi-level method would silently undo. ``shaper`` is bound."""
    if member := member_of(shaper):
        if member.stream in heads.own_heads(model.network.settings):
            raise ShapingError(
                f"{member.stream} is learned with the task's reward. "
                f"Leave out agent.heads.{member.stream}."
            )
        if shaper.traits().discounts and member.method.learns_discount:
            raise ShapingError(
                "A potential keeps the optimal policy at one discount only. "
                f"Set shaping.{member.stream}.learn_discount=false."
            )


def learn_both(
    model: PolicyModel, shaper: Shaper, learner: TrainState, state: State, batch: Batch
) -> tuple[TrainState, State, Metrics]:
    """Do PPO's ``learn``, and the outer step if ``shaper`` wants one."""
    if not (member := member_of(shaper)):
        learner, metrics = learn(model, learner, batch.experience, *batch[2:])
        return learner, state, metrics
    method, rollout = member.method, member.seen(batch.rollout)
    reward = method.observe(member.state(state).shared, rollout)
    levels = Levels(model, learner, method, member.stream, reward, batch._replace(rollout=rollout))
    gradient, (learner, metrics) = levels.gradient()
    described = method.describe(reward, levels.steps)
    metrics |= {f"shaping/{member.prefix}{name}": value for name, value in described.items()}
    reward = method.ascend(reward, gradient, pace(model.network.settings, batch.progress))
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
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), self.batch.rollout)

    def gradient(self) -> tuple[Tree, tuple[TrainState, Metrics]]:
        """Return the outer objective's gradient by ``phi``, and the result of PPO's update."""
        theta, phi = self.learner.weights.params, self.reward.params
        if series := self.method.series:
            gradient = gradients.implicit(self.inner, self.outer, theta, phi, series)
            return gradient, self.update(phi)[1]
        return gradients.through_update(self.update, self.outer, phi)

    def outer(self, theta: Tree) -> jax.Array:
        """The task's advantages, weighed by how much likelier ``theta`` makes their actions."""
        experience, settings = self.batch.experience, self.model.network.settings
        by_head = rewards_by_head(settings, self.batch.streams, self.batch.task_weight)
        advantage = advantages_by_head(settings, experience, by_head)[..., -1]
        policy = replay(self.model, self.learner.weights.replace(params=theta), experience)[0]
        ratio = jnp.exp(policy.log_prob(experience.action) - experience.log_prob)
        # Not standardised: once the task is solved, that would steer the reward by noise.
        return (ratio * (advantage - advantage.mean())).mean()

    def inner(self, theta: Tree, phi: Tree) -> jax.Array:
        """The policy gradient's surrogate under the learned reward, with PPO's entropy bonus."""
        experience, settings = self.batch.experience, self.model.network.settings
        streams, discount = self._paid(phi)
        by_head = rewards_by_head(settings, streams, self.batch.task_weight)
        advantage = advantages_by_head(settings, experience, by_head, discount)
        advantage = standardized(heads.steering(settings, advantage))
        policy = replay(self.model, self.learner.weights.replace(params=theta), experience)[0]
        gain = policy.log_prob(experience.action) * advantage
        return (gain + settings.entropy_weight * policy.entropy()).mean()

    def update(self, phi: Tree) -> tuple[Tree, tuple[TrainState, Metrics]]:
        (streams, discount), batch = self._paid(phi), self.batch
        learner, metrics = learn(
            self.model, self.learner, batch.experience, streams, *batch[3:], discount
        )
        return learner.weights.params, (learner, metrics)

    def _paid(self, phi: Tree) -> tuple[Streams, jax.Array | None]:
        state = State(self.reward.replace(params=phi))
        bonus = self.method.score(state, self.steps, ()).reshape(self.batch.rollout.reward.shape)
        return self.batch.streams | {self.stream: bonus}, self.method.discount(state)
