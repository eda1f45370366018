"""HERON: a reward from the user's ranked list of signals."""

from typing import Annotated, Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from pydantic import Field

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.features import Feature, number
from shaping.core.frozen import PATIENCE, Learned
from shaping.core.traits import Metric, Traits
from shaping.nn.networks import MLP, Widths
from shaping.nn.preferences import Members, Scorer, bradley_terry_loss
from shaping.utils.errors import ShapingError
from shaping.utils.moments import Moments, is_present
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, NonNegative, Positive, Size


def rank(first: jax.Array, second: jax.Array, margins: Any) -> jax.Array:
    """Compare pairs of signals ``[..., K]``: the first that differs by more than its margin wins.

    The preference is 1 for ``first``, 0 for ``second``, and 0.5 where no signal decides.
    """
    votes = jnp.sign(first - second) * (abs(first - second) > margins)
    decisive = jnp.argmax(votes != 0, axis=-1, keepdims=True)
    return (1 + jnp.take_along_axis(votes, decisive, axis=-1)[..., 0]) / 2


NO_PREFERENCE = Metric(
    "No two segments have differed by a margin ({}), so the reward is still 0. Lower margin or "
    "segment, and check that the signals vary."
)


class SegmentNetwork(nn.Module):
    """Maps segments of signals ``[N, steps, K]`` to the sums of their steps' scores."""

    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, segments: jax.Array) -> jax.Array:
        return MLP(self.hidden, name="MLP_0")(segments, 1).sum(axis=(1, 2))


class HERONState(struct.PyTreeNode):
    """The shared state.

    Attributes:
        segments: ``[capacity, steps, K]``, a reservoir sample of all that were ``seen``.
        signals: The moments that standardise the network's inputs.
    """

    scorer: Scorer
    segments: jax.Array
    seen: jax.Array
    rollouts: jax.Array
    signals: Moments


class HERON(Learned, stored_as="HERON"):
    """Hierarchical preferences (Bukharin, Li, He and Zhao, 2023).

    The reward is a standardised Bradley-Terry score of the signals, learned from ``rank``.

    Attributes:
        signals: Keys of ``info``, the most important first. With a minus, lower is better.
        margin: In standard deviations: one for all signals, or one for each.
        segment: How many steps are compared at once, by their sums.
        members: The size of the ensemble.
        updates: Gradient steps per rollout, each on ``batch_size`` pairs.
        capacity: The segments that are kept.
    """

    name = "heron"

    signals: Annotated[tuple[str, ...], Field(min_length=1, max_length=256)] = static(
        help="a list of info keys, the most important first, with a minus where lower is better"
    )
    margin: NonNegative | tuple[NonNegative, ...] = static(1.0)
    weight: Finite = 1.0
    segment: Annotated[Size, Field(le=1024)] = static(1)
    members: Members = static(3)
    hidden: Widths = static((32, 32))
    learning_rate: Positive = 1e-3
    updates: Annotated[Size, Field(le=1024)] = static(16)
    batch_size: Annotated[Size, Field(le=2**12)] = static(128)
    capacity: Annotated[Size, Field(le=2**18)] = static(2**14)

    def traits(self) -> Traits:
        return super().traits().reporting(awaiting_preference=NO_PREFERENCE)

    def bind(self, spec: Spec) -> Self:
        if isinstance(self.margin, tuple) and len(self.margin) != len(self.signals):
            raise ShapingError(
                f"There are {len(self.signals)} signals and {len(self.margin)} margins. "
                "Give one margin for all, or one for each."
            )
        pairs = 2 * self.updates * self.batch_size
        if max(self.capacity, pairs) * self.segment * len(self.signals) > 2**28:
            raise ShapingError("The segments would take over 1 GiB. Lower segment or capacity.")
        return self

    def features(self) -> Tree:
        keys = (signal.removeprefix("-") for signal in self.signals)
        return [Feature(key, _signal, at_reset=0.0, encode_rows=_signals) for key in keys]

    def init(self, key: jax.Array, spec: Spec) -> State:
        segments = jnp.zeros((self.capacity, self.segment, len(self.signals)))
        scorer = Scorer.create(SegmentNetwork(self.hidden), key, segments[:1], self.members)
        none, signals = jnp.zeros(()), Moments.create((len(self.signals),))
        return State(HERONState(scorer, segments, none, none, signals))

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        shared: HERONState = state.shared
        scores = self._scores(shared, self._oriented(transition))
        return self.weight * shared.scorer.standardized(scores)

    def update(self, state: State, rollout: Transition, key: jax.Array) -> tuple[State, Metrics]:
        keys = jax.random.split(key, 3)
        shared = self._store_segments(state.shared, rollout, keys[0])
        kept = jnp.minimum(shared.seen, self.capacity).astype(int)
        drawn = jax.random.randint(keys[1], (self.updates, 2 * self.batch_size), 0, kept)
        segments = shared.segments[drawn]
        sums = segments.sum(axis=2)
        margins = np.array(self.margin) * sums.std(axis=(0, 1))
        preferences = rank(sums[:, 0::2], sums[:, 1::2], margins)
        inputs = shared.signals.standardize(segments)
        scorer, losses = shared.scorer.fit(_loss, self.learning_rate, inputs, preferences)
        steps = segments[:, :, 0].reshape(-1, len(self.signals))
        scores = self._scores(shared.replace(scorer=scorer), steps)
        scorer = scorer.replace(moments=scorer.moments.update(scores, horizon=0))
        decided = (preferences != 0.5).mean()
        learned = (decided > 0) & rollout.valid.any()
        shared = shared.replace(scorer=optax.tree.where(learned, scorer, shared.scorer))
        return State(shared), {"loss": losses.mean(), "decided_share": decided}

    def diagnostics(self, state: State) -> Metrics:
        shared: HERONState = state.shared
        return {"awaiting_preference": ~shared.scorer.trained & (shared.rollouts >= PATIENCE)}

    def _oriented(self, steps: Transition) -> jax.Array:
        """Return the signals ``[..., K]``, so that higher is better."""
        signs = np.array([-1 if signal.startswith("-") else 1 for signal in self.signals])
        return signs * jnp.stack(steps.next_features, axis=-1)

    def _scores(self, shared: HERONState, signals: jax.Array) -> jax.Array:
        inputs = jnp.where(is_present(signals), shared.signals.standardize(signals), 0)
        return shared.scorer.scores(inputs[:, None])

    def _store_segments(
        self, shared: HERONState, rollout: Transition, key: jax.Array
    ) -> HERONState:
        """Sample the complete segments that lie within one episode into the reservoir."""
        if len(rollout.valid) < self.segment:
            raise ShapingError(
                f"A segment of {self.segment} steps does not fit a rollout of "
                f"{len(rollout.valid)}. Lower segment, or lengthen the rollouts."
            )
        starts = np.arange(len(rollout.valid) - self.segment + 1)
        windows = starts[:, None] + np.arange(self.segment)

        def cut(x: jax.Array) -> jax.Array:
            return jax.lax.collapse(jnp.asarray(x)[windows].swapaxes(1, 2), 0, 2)

        segments = cut(self._oriented(rollout))
        whole = cut(rollout.valid).all(axis=1) & ~cut(rollout.done)[:, :-1].any(axis=1)
        whole &= is_present(segments).all(axis=(1, 2))
        count = shared.seen + jnp.cumsum(whole)
        drawn = count * jax.random.uniform(key, count.shape)
        slot = jnp.where(whole, jnp.where(count <= self.capacity, count - 1, drawn), self.capacity)
        slot = jnp.minimum(slot, self.capacity).astype(int)
        return shared.replace(
            segments=shared.segments.at[slot].set(segments, mode="drop"),
            seen=count[-1],
            rollouts=shared.rollouts + rollout.valid.any(),
            signals=shared.signals.update(segments[:, 0], whole),
        )


def _signal(value: Any) -> Array:
    """Encode one number, which may be missing."""
    if np.size(value) != 1 or isinstance(value, jax.core.Tracer):
        return number(value)
    return _signals(np.array([float(np.asarray(value).item())]))[0]


def _signals(rows: np.ndarray) -> np.ndarray:
    if rows.size != len(rows):
        return number(rows[0])  # raises the error for an array
    return np.where(is_present(rows), rows, np.nan).astype(np.float32).ravel()


def _loss(scores: jax.Array, preferences: jax.Array) -> jax.Array:
    """Undecided pairs are left out."""
    return (preferences != 0.5) * bradley_terry_loss(scores[0::2], scores[1::2], preferences)
