"""What one seed's training has reached, and whether its task has paid."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space

from agents.interface import Trace
from experiments.diagnosis.coverage import Arrays, coverage_of
from experiments.diagnosis.entries import Entries
from experiments.diagnosis.sampling import Sample, is_sampled, places
from shaping.core.contract import Metrics
from shaping.core.payoff import SAMPLE, Payoff, horizon_of
from shaping.storage.archives import Archive
from shaping.utils.pytree import Tree

PLACE = "exploration"  # in a checkpoint


class Exploration:
    """Follows the rollouts of a run of ``steps``, from the checkpoint ``stored`` on."""

    def __init__(self, space: Space[Any], steps: int, stored: Archive | None = None) -> None:
        def under(name: str) -> Arrays:
            return stored.under(f"{PLACE}/{name}") if stored else {}

        self.coverage = coverage_of(space, under("coverage"))
        self.entries = Entries(space, under("entries"))
        self._steps, self._rewards = steps, under("rewards") or _no_rewards()
        self._is_whole = not stored or not stored.document["steps"] or bool(under("rewards"))

    def add(self, step: int, trace: Trace, row: Metrics) -> None:
        """Add the rollout that began at ``step``, whose metrics are ``row``."""
        own, reward, size = self._rewards, trace.reward, trace.reward.size
        best = [reward.max(initial=-np.inf, where=k) for k in (~trace.terminated, trace.terminated)]
        own["best"] = np.maximum(own["best"], best)
        own["succeeded"] = own["succeeded"] | (row.get("episode/success", 0) > 0)
        if own["first"].shape[1] < SAMPLE:
            pairs = np.stack([reward[1:], reward[:-1]]).reshape(2, -1)
            own["first"] = np.concatenate([own["first"], pairs], axis=1)[:, :SAMPLE]
        if jax.tree.leaves(trace.obs) and is_sampled(step // size, self._steps / size):
            self.coverage.add(sample := Sample.of(trace))
            self.entries.add(step + places(trace)[0] * reward.shape[1], sample)

    @property
    def best_reward(self) -> float:
        return float(self._rewards["best"].max())

    def has_paid(self, gamma: float) -> bool | None:
        """Whether a step earned more than ordinary ones do. None if earlier steps are unknown."""
        own = self._rewards
        count = own["first"].shape[1]
        first = np.pad(own["first"], [(0, 0), (0, SAMPLE - count)])
        if own["succeeded"] or _has_paid(first, count, own["best"], gamma):
            return True
        return False if self._is_whole else None

    def stored(self) -> Tree:
        parts = {"coverage": self.coverage.arrays, "entries": self.entries.arrays}
        return {PLACE: parts | ({"rewards": self._rewards} if self._is_whole else {})}


def _no_rewards() -> Arrays:
    return {"first": np.zeros((2, 0)), "best": np.full(2, -np.inf), "succeeded": np.array(False)}


@jax.jit
def _has_paid(first: jax.Array, count: int, best: jax.Array, gamma: float) -> jax.Array:
    seen = jnp.isfinite(best)
    known = {"sample": first, "sampled": count, "best": jnp.where(seen, best, 0), "seen": seen}
    payoff = Payoff.create().replace(**known).fitted()
    return payoff.is_dense | (payoff.prize(horizon_of(gamma)) > 0)
