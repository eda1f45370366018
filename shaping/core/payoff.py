"""What a task's own reward shows of its unit, and of how often it pays."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from shaping.core.contract import Transition
from shaping.core.upgrades import Addition
from shaping.utils.pytree import Array

SAMPLE = 2048  # first steps, which show what an ordinary step earns
LONGEST_TRIAL = 2000  # steps. A longer episode counts as several trials.
RECENT_TRIALS = 50


def horizon_of(gamma: Array) -> jax.Array:
    return 1 / jnp.maximum(1 - jnp.asarray(gamma), 1e-3)


class Trials(Addition):
    """For each environment: its trial's steps, whether that was paid, and its latest reward."""

    steps: jax.Array
    paid: jax.Array
    reward: jax.Array

    @classmethod
    def create(cls, num_envs: int) -> Self:
        return cls(jnp.zeros(num_envs, int), jnp.zeros(num_envs, bool), jnp.zeros(num_envs))

    def restart(self, mask: Array) -> Self:
        return jax.tree.map(lambda x: jnp.where(mask, jnp.zeros_like(x), x), self)


class Payoff(struct.PyTreeNode):
    r"""Tells a task's payments from its running costs, in whatever unit it has.

    An ordinary step earns ``c``, the upper quartile of the first rewards, less costs for actions or
    collisions whose mean is ``s``. With the horizon :math:`H = 1 / (1 - \gamma)`, a step gains

    .. math:: g = r - c - d \, c \, H

    because a termination ``d`` ends the running cost. The step pays if ``g > 4 s``.

    Attributes:
        sample: The first rewards, and the reward before each: ``[2, SAMPLE]``.
        varies: Whether those rewards tell states apart, so that the task is not sparse.
        best: The largest reward of a step that went on, and of one that terminated.
        seen: Whether there has been a step of each of those kinds.
        share: The share of the recent trials that were paid.
    """

    sample: jax.Array
    sampled: jax.Array
    ordinary: jax.Array
    costs: jax.Array
    varies: jax.Array
    best: jax.Array
    seen: jax.Array
    share: jax.Array

    @classmethod
    def create(cls) -> Self:
        zero, sample, no = jnp.zeros(()), jnp.zeros((2, SAMPLE)), jnp.zeros(2, bool)
        return cls(sample, jnp.zeros((), int), zero, zero, no[0], jnp.zeros(2), no, zero)

    @property
    def is_settled(self) -> jax.Array:
        return self.sampled == SAMPLE

    @property
    def is_dense(self) -> jax.Array:
        """Whether most steps teach something. So does a reward for surviving, where one can die."""
        return self.varies | ((self.ordinary > 0) & ((self.costs > 0) | self.seen[1]))

    def prize(self, horizon: Array) -> jax.Array:
        """Return the largest gain that paid, or 0."""
        gains = self._gain(self.best, jnp.array([False, True]), horizon)
        return jnp.where(self.seen & self._pays(gains), gains, 0).max()

    def unit(self, horizon: Array) -> jax.Array:
        """Return the return that is at stake. It is 1 while every reward has been 0.

        Until the task pays, that is well above its costs, or standing still would be best.
        """
        prize = self.prize(horizon)
        running = abs(self.ordinary) + jnp.where(prize > 0, 0, 30 * self.costs)
        unit = jnp.maximum(prize, horizon * running)
        return jnp.where(unit > 0, unit, 1)

    def saved_by(self, step: Transition, failed: Array, horizon: Array) -> jax.Array:
        """Return what a termination in failure gains, by ending the running cost."""
        gain = self._gain(jnp.minimum(step.reward, self.ordinary), step.terminated, horizon)
        return jnp.where(failed, jnp.maximum(gain, 0), 0)

    def observe(
        self, trials: Trials, step: Transition, horizon: Array, failed: Array | bool = False
    ) -> tuple[Self, Trials]:
        """An episode that has ``failed`` is not paid by the end of its running cost."""
        ends = step.terminated & ~(failed & (self.ordinary < 0))
        reward, valid = jnp.asarray(step.reward, float), jnp.asarray(step.valid)
        kinds = valid & jnp.stack([~ends, ends])
        best = jnp.where(kinds, reward, -jnp.inf).max(axis=1)
        best = jnp.where(self.seen, jnp.maximum(best, self.best), best)
        seen = self.seen | kinds.any(axis=1)

        has_previous = valid & ((trials.steps > 0) | step.done)
        slots = jnp.where(has_previous, self.sampled + has_previous.cumsum() - 1, SAMPLE)
        sample = self.sample.at[:, slots].set(jnp.stack([reward, trials.reward]), mode="drop")
        sampled = jnp.minimum(self.sampled + has_previous.sum(), SAMPLE)

        paid = trials.paid | (valid & self._pays(self._gain(reward, ends, horizon)))
        ended = valid & (step.done | (trials.steps + 1 >= LONGEST_TRIAL))
        newness = 1 - (1 - 1 / RECENT_TRIALS) ** ended.sum()
        share = (paid & ended).sum() / jnp.maximum(ended.sum(), 1)
        trials = Trials(trials.steps + valid, paid, jnp.where(valid, reward, trials.reward))
        return self.replace(
            sample=sample,
            sampled=sampled,
            best=jnp.where(seen, best, 0),
            seen=seen,
            share=self.share + newness * (share - self.share),
        ), trials.restart(ended)

    def fitted(self) -> Self:
        """Read ``c`` and ``s`` from the sample. What was paid under another ``c`` is forgotten."""
        (reward, before), kept = self.sample, jnp.arange(SAMPLE) < self.sampled

        def mean(x: jax.Array) -> jax.Array:
            return jnp.where(kept, x, 0).sum() / jnp.maximum(self.sampled, 1)

        ordered = jnp.where(kept, reward, jnp.inf).sort()
        ordinary = jnp.where(kept[0], ordered[3 * self.sampled // 4], 0)
        # A cost of random actions changes in every step too, but has no memory of the step before.
        persists = mean((reward - before) ** 2) < mean((reward - mean(reward)) ** 2)
        return self.replace(
            ordinary=ordinary,
            costs=mean(jnp.maximum(ordinary - reward, 0)),
            varies=(persists | (mean(reward > 0) > 0.1)) & (mean(reward != before) > 0.5),
            share=jnp.where(ordinary == self.ordinary, self.share, 0),
        )

    def _gain(self, reward: Array, terminated: Array, horizon: Array) -> jax.Array:
        return reward - self.ordinary - terminated * self.ordinary * horizon

    def _pays(self, gain: Array) -> jax.Array:
        return gain > 4 * self.costs + 1e-5 * abs(self.ordinary)
