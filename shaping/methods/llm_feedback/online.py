"""Caption bonuses whose judge labels captions while the agent trains."""

import warnings
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from shaping.core.contract import Metrics, Service, State, Streams, Transition, static
from shaping.core.traits import Metric, Traits
from shaping.judges import captions
from shaping.judges.annotator import Annotator, default_load
from shaping.judges.captions import Caption
from shaping.judges.goal_check import GoalCheck
from shaping.judges.judge import FORBIDDEN
from shaping.judges.label_store import Labels, LabelStore, distinct_captions
from shaping.memory.tables import OVERFLOWS, ValueTable
from shaping.methods.llm_feedback.caption_bonus import CaptionBonus
from shaping.utils.pytree import Tree
from shaping.utils.settings import Size

RELEARNING_ROUNDS = 10  # in which a new network catches up with a run's labels
# A fast task with few captions could be over before a resting judge had labelled them. So training
# waits for a queue of up to this length, for this many seconds in all.
SHORT_QUEUE, PATIENCE = 50, 30.0


class OnlineBonus(CaptionBonus):
    """Learns ``f`` from the labels as they arrive.

    Attributes:
        synchronous: Wait for the judge after each rollout, which makes a run repeatable.
        judge_load: The share of one core that the judge's model may use during training. By
            default 1, or 0.25 on a machine with two cores.
        queue_size: The most captions that may wait for the judge.
    """

    synchronous: bool = static(False)
    judge_load: Annotated[float, Field(gt=0, le=1)] | None = static(None)
    queue_size: Size = static(10_000)

    def fit_labels(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        """On the host, between rollouts: bring ``f`` up to date with the labels."""
        raise NotImplementedError

    def traits(self) -> Traits:
        backlog, unlabelled = Metric(progress_label="judge backlog"), Metric(plotted=True)
        return super().traits().reporting(backlog=backlog, unlabelled_share=unlabelled)

    def start_service(self, seed: int) -> Service:
        return LabellingService(self, seed)


class LookupBonus(OnlineBonus):
    """``f`` is ``reward_for`` the judge's score of this exact caption, and 0 until it has one."""

    def reward_for(self, score: float) -> float:
        raise NotImplementedError

    def init_model(self, key: jax.Array) -> Tree:
        return ValueTable.create(2**19)

    def helpfulness(self, model: ValueTable, caption: Caption) -> jax.Array:
        return jnp.maximum(model.get(caption.key), 0.0)

    def is_forbidden(self, model: ValueTable, caption: Caption) -> jax.Array:
        return model.get(caption.key) < 0

    def fit_labels(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        values = {text: f for text, score in new.items() if (f := self.reward_for(score)) > 0}
        return state.replace(shared=with_values(state.shared, values | forbidden_in(new))), {}

    def traits(self) -> Traits:
        return super().traits().reporting(label_overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return super().diagnostics(state) | {"label_overflows": state.shared.keys.overflows}


def forbidden_in(scores: Mapping[str, float]) -> dict[str, float]:
    return {text: score for text, score in scores.items() if score < FORBIDDEN}


def with_values(table: ValueTable, values: Mapping[str, float]) -> ValueTable:
    """Store a number for each caption. ``table`` itself may not be used afterwards."""
    items, size = list(values.items()), 64  # one batch size, so one compilation
    for start in range(0, len(items), size):
        texts, numbers = zip(*items[start : start + size], strict=True)
        keys = np.resize(captions.encode_all(texts).key, (size, 2))
        table = _put(table, keys, np.resize(numbers, size))
    return table


_put = jax.jit(ValueTable.put, donate_argnums=0)


class LabellingService(LabelStore):
    """Sends captions to an annotator, and passes its labels to the method."""

    def __init__(self, method: OnlineBonus, seed: int) -> None:
        super().__init__(method.goal, method.empty_labels(), method.rules_version, exchanges=0)
        self._method, self._seed, self._patience = method, seed, PATIENCE
        self._goal_check = GoalCheck(method.goal)
        judge, cache = method.start_cached_judge(self.usage)
        options = method.queue_size, method.synchronous, method.judge_load or default_load()
        self._annotator = Annotator(judge, method.goal, cache, *options)

    def prepare(self, state: State) -> State:
        """Have outdated labels judged again, and learn ``f`` anew from the answers."""
        if not self.outdated:
            return state
        warnings.warn(
            f"The {len(self.labels):,} stored labels come from a reading of the goal that left "
            "out its prohibitions or other parts. They are judged again, once."
        )
        self._annotator.submit(dict.fromkeys(self.labels.scores, 1), wait=True)
        scores = self._annotator.collect()
        self.clear_labels()
        self.labels.add(scores)
        fresh = self._method.init_model(jax.random.key(self._seed))
        state = state.replace(shared=jax.tree.map(jnp.array, fresh))  # no buffer may be shared
        rng = np.random.default_rng(self._seed)
        for _ in range(RELEARNING_ROUNDS):
            state, _ = self._method.fit_labels(state, self.labels, scores, rng)
        return state

    def preview(self, state: State, rollout: Transition) -> State:
        """Most new captions only join sentences that are known, and so earn at first sight.

        A network needs no label for that. A synchronous run must not depend on the cache.
        """
        if not isinstance(self._method, LookupBonus) or self._method.synchronous or self.outdated:
            return state
        texts, *_ = distinct_captions(rollout)
        self._annotator.recall([text for text in texts if text not in self.labels.scores])
        new = self.labels.add(self._annotator.collect())
        return self._method.fit_labels(state, self.labels, new, np.random.default_rng(0))[0]

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        state = self.prepare(state)  # labels may have been loaded after the first step
        seen = self.tally(rollout, streams)
        unlabelled = {text: n for text, n in seen.items() if text not in self.labels.scores}
        self._annotator.submit(unlabelled)
        if self._patience and 0 < self._annotator.backlog <= SHORT_QUEUE:
            self._patience = self._annotator.wait(self._patience)
        new = self.labels.add(self._annotator.collect())
        self.extra["exchanges"] += 1
        self._goal_check.see(seen, int(np.sum(rollout.valid)), self.labels, self._annotator.backlog)
        rng = np.random.default_rng([self._seed, self.extra["exchanges"]])
        state, learned = self._method.fit_labels(state, self.labels, new, rng)
        return state, learned | self.metrics() | {
            "backlog": self._annotator.backlog,
            "unlabelled_share": sum(unlabelled.values()) / max(1, sum(seen.values())),
        }

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"backlog": self._annotator.backlog}

    def close(self) -> None:
        self._annotator.close()
