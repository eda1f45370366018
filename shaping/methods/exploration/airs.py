"""AIRS: a bandit that chooses among bonuses."""

from typing import Annotated, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
from flax import struct
from pydantic import Field

from shaping.core.combinators import Sum
from shaping.core.contract import Extras, Metrics, Spec, State, Streams, Transition, static
from shaping.core.shaper_wrapper import ShaperWrapper, inner_of, with_inner
from shaping.core.traits import Metric, Traits
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, NonNegative, Size, SweepRange


class AIRSState(struct.PyTreeNode):
    """The bandit's statistics of each arm.

    Attributes:
        queues: ``[2, arms, W]``, each arm's latest results: the task's value, and its gain.
        results: How many of those each arm has had in all.
        plays: How often each has been chosen.
        arm: The arm whose bonus the present rollout gets.
        last: The arm of the previous rollout, or -1.
        worth: The mean task value in that rollout.
    """

    queues: jax.Array
    results: jax.Array
    plays: jax.Array
    arm: jax.Array
    last: jax.Array
    worth: jax.Array


def upper_bounds(values: jax.Array, plays: jax.Array, exploration: float) -> jax.Array:
    width = jnp.sqrt(jnp.log(plays.sum()) / jnp.maximum(plays, 1))
    return jnp.where(plays > 0, values + exploration * width, jnp.inf)


def progress(worth: jax.Array, gain: jax.Array, kept: jax.Array) -> jax.Array:
    """Return each value scaled to the range of all, plus its gain over the RMS gain.

    Values alone favour the most recent arm while the agent improves. Gains alone cannot tell an
    arm that keeps the task solved from one that keeps it failed.
    """
    above = jnp.where(kept, worth - jnp.min(worth, where=kept, initial=jnp.inf), 0)
    spread = jnp.sqrt((gain**2).sum() / jnp.maximum(kept.sum(), 1) + 1e-20)
    return above / (above.max() + 1e-10) + gain / spread


class AIRS(ShaperWrapper, stored_as="AIRS"):
    r"""Automatic intrinsic reward shaping (Yuan, Li, Jin and Zeng, 2023).

    .. math:: \text{arm} = \arg\max \, Q(\text{arm}) + c \sqrt{\log t / N(\text{arm})}

    Each rollout gets one arm's bonus, and all arms keep learning. ``Q`` is the mean of an arm's
    last ``W`` results, each from the critic's mean task value in the rollout after its update.

    Attributes:
        inner: The arms, as a sum.
        weight: Scales the chosen arm's bonus.
        credit: Whether a result is that value, as in the paper, or its ``progress``.
        hold: The rollouts between choices. After a change of arm, the critic needs several to
            forget the last one's returns.
        exploration: ``c``.
        window: ``W``.
    """

    name: ClassVar[str] = "airs"

    inner: Sum
    weight: Finite = 1.0
    credit: Literal["value", "progress"] = static("progress")
    hold: Size = 16
    exploration: Annotated[NonNegative, SweepRange(0.1, 10, log=True)] = 1.0
    window: Annotated[Size, Field(le=10_000)] = static(40)

    def traits(self) -> Traits:
        chosen = {f"chosen/{name}": Metric(plotted=True) for name in self._names}
        return super().traits().replace(needs=frozenset({"rollouts", "critic"})).reporting(**chosen)

    def bind(self, spec: Spec) -> Self:
        for name, arm in self.inner.members.items():
            if arm.traits().needs or arm.traits().has_service:
                raise ShapingError(
                    f"{name} needs a judge or the agent, so it cannot be an arm of airs. "
                    f"Add it beside the bandit instead: airs+{name}."
                )
        return super().bind(spec)

    def init(self, key: jax.Array, spec: Spec) -> State:
        none = jnp.zeros(len(self._names), int)
        queues = jnp.zeros((2, len(none), self.window))
        bandit = AIRSState(
            queues, none, none.at[0].set(1), jnp.int32(0), jnp.int32(-1), jnp.zeros(())
        )
        return with_inner(State({"bandit": bandit}, {}), self.inner.init(key, spec))

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        streams = self.inner.streams(inner_of(state), transition, record)
        zero = jnp.zeros_like(transition.reward)
        bonuses = [sum(self.inner.own(streams, name).values(), zero) for name in self._names]
        return self.weight * jnp.stack(bonuses)[state.shared["bandit"].arm]

    def relabel(
        self, state: State, rollout: Transition, streams: Streams, extras: Extras
    ) -> tuple[State, Streams]:
        old: AIRSState = state.shared["bandit"]
        # This rollout was played and valued after the last arm's update, so it scores that arm.
        judged = jnp.arange(len(old.plays)) == old.last
        worth = jnp.mean(extras.value["task"])
        result = jnp.array([worth, worth - old.worth])
        pushed = jnp.roll(old.queues, 1, axis=-1).at[..., 0].set(result[:, None])
        queues = jnp.where(judged[:, None], pushed, old.queues)
        new = old.replace(queues=queues, results=old.results + judged, last=old.arm, worth=worth)
        arm = jnp.argmax(upper_bounds(self._values(new), new.plays, self.exploration))
        arm = jnp.where(old.plays.sum() % self.hold == 0, arm, old.arm)
        new = new.replace(arm=arm, plays=new.plays.at[arm].add(1))
        return state.replace(shared=state.shared | {"bandit": new}), streams

    def diagnostics(self, state: State) -> Metrics:
        bandit: AIRSState = state.shared["bandit"]
        metrics, values = super().diagnostics(state), self._values(bandit)
        for i, name in enumerate(self._names):
            metrics |= {f"chosen/{name}": bandit.last == i, f"value/{name}": values[i]}
        return metrics

    def _values(self, bandit: AIRSState) -> jax.Array:
        """Return each arm's ``Q``."""
        (worth, gain), kept = bandit.queues, jnp.arange(self.window) < bandit.results[:, None]
        results = worth if self.credit == "value" else progress(worth, gain, kept)
        return (results * kept).sum(axis=1) / jnp.maximum(kept.sum(axis=1), 1)

    @property
    def _names(self) -> list[str]:
        return sorted(self.inner.members)
