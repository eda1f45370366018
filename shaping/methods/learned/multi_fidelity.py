"""A costly reward, learned from a cheap one and from a few calls."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnasium import Space, spaces

from shaping.core.contract import Metrics, Service, Shaper, Spec, State, Streams, Transition, static
from shaping.core.features import Choice, Feature, Source, number, numbers, traceable
from shaping.core.heuristic import TermFunction
from shaping.core.traits import Metric, Traits
from shaping.memory.coordinates import coordinates
from shaping.nn.fidelity import FEATURES, Estimate, design
from shaping.nn.optimize import as_batch
from shaping.storage.ledger import Ledger
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Fraction, Mark, Natural, NonNegative
from shaping.utils.spaces import zeros

CANDIDATES, MOST_CALLS = 2048, 256  # of one rollout
REFIT = 1.02  # by which the number of calls grows between two fits


class FidelityState(struct.PyTreeNode):
    """The estimate, and its features: random waves of many lengths, over standardised steps."""

    estimate: Estimate
    mean: Array
    scale: Array
    waves: Array
    phases: Array
    space: Space[Any] = static()

    def points(self, steps: Transition) -> jax.Array:
        return coordinates(self.space, (steps.obs, steps.action, steps.next_obs))

    def rows(self, low: Array, points: Array) -> Array:
        angles = (points - self.mean) / self.scale @ self.waves + self.phases
        return design(low, points.__array_namespace__().cos(angles) / FEATURES**0.5)


class MultiFidelity(Shaper, stored_as="MultiFidelity"):
    r"""A costly reward from a cheap one, inspired by Ryou, Wang and Karaman (2024).

    .. math:: \text{high} \approx \rho \, \text{low} + f(s, a, s'), \quad b = w \, (\mu - k \sigma)

    :math:`\mu` and :math:`\sigma` are the mean and the deviation of that estimate. After each
    rollout, ``high`` is called on the steps at which :math:`\sigma` is largest.

    Attributes:
        low: A function from one ``Transition`` to a number, or the ``info`` key of that number.
        high: Such a function. It is called after the step, on observations without their text.
        share: The most calls of ``high``, as a share of the steps.
        budget: The most calls in all.
        caution: ``k``.
    """

    name = "multi_fidelity"

    low: Source = static(help="the cheap reward, as a function of one step or as an info key")
    high: Callable[[Transition], Any] = static(help="the costly reward, as a function of one step")
    share: Fraction = static(0.05)
    budget: Annotated[Natural, Mark.MAY_CHANGE_ON_RESUME] | None = static(None)
    caution: NonNegative = 0.5
    weight: Finite = 1.0

    def traits(self) -> Traits:
        return super().traits().reporting(calls=Metric(plotted=True), error=Metric(plotted=True))

    def features(self) -> Tree:
        low = Feature(self.low, number, of_transition=True, at_reset=0.0, encode_rows=numbers)
        return {"low": low, "raw": Feature(_itself, _without_text)}

    def init(self, key: jax.Array, spec: Spec) -> State:
        space = spaces.Tuple([spec.observation_space, spec.action_space, spec.observation_space])
        size, keys = coordinates(space, zeros(space, 1)).shape[1], jax.random.split(key)
        waves = jax.random.normal(keys[0], (size, FEATURES)) * np.geomspace(0.25, 4, FEATURES)
        phases = jax.random.uniform(keys[1], (FEATURES,), maxval=2 * np.pi)
        unit = jnp.zeros(size), jnp.ones(size)
        return State(FidelityState(Estimate.prior(), *unit, waves / size**0.5, phases, space))

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        own: FidelityState = state.shared
        rows = own.rows(transition.next_features["low"], own.points(transition))
        return self.weight * own.estimate(rows, self.caution)

    def diagnostics(self, state: State) -> Metrics:
        return {"rho": state.shared.estimate.weights[0]}

    def start_service(self, seed: int) -> Service:
        return _Caller(self, seed)


@traceable
def _itself(obs: Any) -> Any:
    return obs


def _without_text(obs: Any) -> Tree:
    def kept(part: Any) -> Any:
        if isinstance(part, str | Choice):
            return None
        return part if isinstance(part, jax.Array) else np.array(part)

    return jax.tree.map(kept, obs, is_leaf=lambda part: isinstance(part, Choice))


class _Caller(Service):
    """A label is a step's point, its cheap reward and its costly one, as one list."""

    def __init__(self, method: MultiFidelity, seed: int) -> None:
        self._high, self._seed = Feature(TermFunction("high", method.high), number), seed
        self._ledger, self._fitted = Ledger(method.share, method.budget), 0
        self._points = jax.jit(lambda own, rollout: own.points(as_batch(rollout)))

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        ledger, own, metrics = self._ledger, jax.device_get(state.shared), {}
        valid = np.flatnonzero(rollout.valid)
        if granted := ledger.grant(len(valid), min(len(valid), MOST_CALLS)):
            pool = np.random.default_rng([self._seed, ledger.calls]).permutation(valid)[:CANDIDATES]
            points = np.asarray(self._points(own, rollout), np.float64)[pool]
            low = np.ravel(rollout.next_features["low"])[pool]
            chosen = own.estimate.least_sure(rows := own.rows(low, points), len(granted))
            high = self._call(rollout, granted, pool[chosen], np.c_[points, low][chosen])
            metrics["error"] = np.abs(own.estimate(rows[chosen], 0) - high).mean()
        if ledger.labels and ledger.calls > REFIT * self._fitted:
            self._fitted, fitted = ledger.calls, _fitted(own, np.array(ledger.labels))
            state = state.replace(shared=jax.tree.map(jnp.array, fitted))
        return state, metrics | {"calls": ledger.calls}

    def summary(self) -> dict[str, Any]:
        return {"costly_calls": self._ledger.calls}

    def snapshot(self) -> Any:
        return self._ledger.snapshot() | {"fitted": self._fitted}

    def restore(self, snapshot: Any) -> None:
        self._ledger.restore(snapshot)
        self._fitted = snapshot["fitted"]

    def _call(
        self, rollout: Transition, granted: range, places: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        before, after = rollout.features["raw"], rollout.next_features["raw"]
        raw = rollout.replace(obs=before, next_obs=after, features=(), next_features=())
        labels: dict[int, list[float]] = {}
        try:
            for call, place, cheap in zip(granted, places, known, strict=True):
                at = np.unravel_index(place, rollout.valid.shape)
                step = jax.tree.map(lambda x, at=at: np.asarray(x)[at].copy(), raw)
                labels[call] = [*cheap.tolist(), float(self._high.read(step, {}))]
        finally:
            self._ledger.record(labels)
        return np.array([label[-1] for label in labels.values()])


def _fitted(own: FidelityState, labels: np.ndarray) -> FidelityState:
    points, low, high = labels[:, :-2], labels[:, -2], labels[:, -1]
    mean, spread = np.float32(points.mean(axis=0)), np.float32(points.std(axis=0))
    own = own.replace(mean=mean, scale=np.where(spread > 0, spread, np.float32(1)))
    return own.replace(estimate=Estimate.fitted(own.rows(low, points), high))
