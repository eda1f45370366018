"""Motif: a reward model that is trained on a recording's pairs, and then frozen."""

import contextlib
import json
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from shaping.core.contract import Service, State, static
from shaping.judges import caption_files, captions
from shaping.judges.captions import Caption
from shaping.judges.chat import Usage
from shaping.judges.judge import ask_all
from shaping.judges.label_store import LabelStore
from shaping.judges.questions import PREFERENCE, Question
from shaping.methods.llm_feedback.caption_bonus import CaptionBonus
from shaping.methods.llm_feedback.caption_networks import NetworkName, caption_scorer, warn_of_long
from shaping.nn.preferences import Members, Scorer, bradley_terry_loss, preference_by
from shaping.utils.errors import JudgeError, ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction, Positive, Size

Pair = tuple[str, str]
MAX_MISSING = 0.2  # of the pairs that a server is asked about
MAX_EXTRA_EPOCHS = 50


class Motif(CaptionBonus, stored_as="Motif"):
    r"""Motif (Klissarov, D'Oro et al., 2023): :math:`f = z \, [z > \nu]`.

    ``z`` is a Bradley-Terry score, standardised over the pairs that it was trained on, and
    :math:`\nu` lies above all their unhelpful captions, so that none of those is rewarded.

    Attributes:
        captions: The recording: a CSV file with a ``caption`` column, and perhaps a ``count``.
        pairs: How many are drawn from it, by frequency.
        quantile: If set, :math:`\nu` is this quantile over the distinct captions, as in the paper.
    """

    name: ClassVar[str] = "motif"
    question: ClassVar[Question] = PREFERENCE

    weight: Finite = 0.1
    captions: Path | None = static(None)
    pairs: Annotated[Size, Field(le=10**7)] = static(5000)
    quantile: Fraction | None = static(None)
    network: NetworkName = static("ngram")
    members: Members = static(1)
    learning_rate: Positive = 1e-3
    batch_size: Size = static(128)
    epochs: Size = static(10)

    @property
    def helpful_above(self) -> float:
        return 0.0  # its labels hold ``f``, not the judge's scores

    def init_model(self, key: jax.Array) -> Tree:
        return {"model": caption_scorer(self.network, key, self.members), "cut": jnp.zeros(())}

    def helpfulness(self, model: Tree, caption: Caption) -> jax.Array:
        return model["model"].standard_score_above(model["cut"], caption.text)

    def start_service(self, seed: int) -> Service:
        return _MotifService(self, seed)

    def draw_pairs(self, rng: np.random.Generator) -> list[Pair]:
        if not self.captions:
            raise ShapingError(
                "Set captions to a recording of the task, for Motif to learn from. Make one with: "
                "python -m experiments.record run=DIR out=captions.csv"
            )
        counts: Counter[str] = Counter()
        for row in caption_files.read(self.captions.expanduser()):
            counts[captions.clean(row.caption)] += row.times
        texts, chances = list(counts), np.array(list(counts.values()), float)
        drawn = rng.choice(len(texts), (self.pairs, 2), p=chances / chances.sum())
        return [(texts[first], texts[second]) for first, second in drawn]

    def label(self, pairs: list[Pair], usage: Usage) -> tuple[dict[Pair, float], set[str]]:
        """Return the preference for each pair that got one, and the helpful captions.

        A server sees both captions at once. Those that it ever preferred count as helpful.
        """
        judge, cache = self.start_cached_judge(usage)
        with contextlib.closing(judge):
            if self.server:
                asked = {json.dumps(pair): pair for pair in pairs if pair[0] != pair[1]}
                answers = ask_all(judge, self.goal, list(asked), cache, "pair")
                if len(answers) < (1 - MAX_MISSING) * len(asked):
                    raise JudgeError(
                        f"Only {len(answers):,} of {len(asked):,} pairs got a verdict. Those are "
                        "cached. Raise server.max_requests, or check the server, and try again."
                    )
                ties = {pair: 0.5 for pair in pairs if pair[0] == pair[1]}
                known = ties | {asked[key]: preference for key, preference in answers.items()}
                return known, {pair[p < 0.5] for pair, p in known.items() if _is_decisive(p)} - {""}
            labels = self.empty_labels()
            labels.threshold = super().helpful_above
            labels.add(ask_all(judge, self.goal, _distinct(pairs), cache, "caption"))
        known = {pair: preference_by(*map(labels.target, pair)) for pair in pairs}
        return known, set(filter(labels.target, _distinct(pairs)))

    def train(
        self,
        shared: Tree,
        pairs: list[Pair],
        preferences: list[float],
        rng: np.random.Generator,
        helpful: Collection[str] = (),
    ) -> Tree:
        """Return the shared state, fitted to one preference for each pair."""
        index = {text: i for i, text in enumerate(["", *_distinct(pairs)])}
        warn_of_long(index)
        text, model = captions.encode_all(index).text, shared["model"]
        sides = np.array([[index[first], index[second]] for first, second in pairs])
        shape = -(-len(pairs) // self.batch_size), self.batch_size

        def epoch(model: Scorer, sides: np.ndarray, wins: np.ndarray) -> Scorer:
            order = np.resize(rng.permutation(len(sides)), shape)
            batches = text[sides[order].reshape(len(order), -1)], wins[order]
            return model.fit(_pair_loss, self.learning_rate, *batches)[0]

        def standardized(model: Scorer) -> tuple[Scorer, np.ndarray]:
            scores = model.all_scores(text)
            model = model.replace(moments=model.moments.update(scores[sides.ravel()]))
            return model, np.asarray(model.standardized(scores))

        for _ in range(self.epochs):
            model = epoch(model, sides, np.array(preferences))
        fitted, z = standardized(model)
        if self.quantile is not None:
            return {"model": fitted, "cut": jnp.quantile(z, self.quantile)}

        # Rare captions are in few pairs, so train on until every helpful one is above all others.
        good = np.array([caption in helpful for caption in index])
        for _ in range(MAX_EXTRA_EPOCHS):
            if not (low := np.flatnonzero(good & (z <= z[~good].max()))).size:
                break
            high = np.flatnonzero(~good & (z >= z[good].min()))
            wrong = np.stack([rng.choice(side, len(sides)) for side in (low, high)], axis=1)
            model = epoch(model, np.r_[sides, wrong], np.r_[preferences, np.ones(len(wrong))])
            fitted, z = standardized(model)
        # Halfway to the next, so that rounding moves no caption across.
        highest = z[~good].max()
        cut = (highest + z[z > highest].min(initial=highest + 1)) / 2
        # A server also prefers one useless caption to another.
        return {"model": fitted, "cut": jnp.float32(max(cut, np.median(z)) if self.server else cut)}


def _is_decisive(preference: float) -> bool:
    return abs(preference - 0.5) > 0.1


def _pair_loss(outputs: jax.Array, preferences: jax.Array) -> jax.Array:
    return bradley_terry_loss(outputs[0::2], outputs[1::2], preferences)


def _distinct(pairs: list[Pair]) -> list[str]:
    return list(dict.fromkeys(text for pair in pairs for text in pair if text))


class _MotifService(LabelStore):
    """Labels the pairs and trains the model before the first step, unless it was loaded."""

    def __init__(self, method: Motif, seed: int) -> None:
        super().__init__(method.goal, method.empty_labels(), method.rules_version, pairs={})
        self._method, self._seed = method, seed

    def prepare(self, state: State) -> State:
        if self.extra["pairs"] and not self.outdated:
            return state
        method, rng, shared = self._method, np.random.default_rng(self._seed), state.shared
        if self.outdated:
            warnings.warn(
                "The stored reward model comes from a reading of the goal that left out its "
                "prohibitions or other parts. It is trained again, once."
            )
            shared = jax.tree.map(jnp.array, method.init_model(jax.random.key(self._seed)))
        drawn = method.draw_pairs(rng)
        known, helpful = method.label(drawn, self.usage)
        pairs = [pair for pair in drawn if pair in known]
        decisive = sum(_is_decisive(known[pair]) for pair in pairs)
        if not decisive:
            raise JudgeError(
                f"The judge preferred neither caption in any of {len(pairs)} pairs, so there is "
                "nothing to learn. Check the goal with experiments.judge, or record a better run."
            )
        shared = method.train(shared, pairs, [known[pair] for pair in pairs], rng, helpful)
        texts, model = _distinct(pairs), shared["model"]
        z = model.standardized(model.all_scores(captions.encode_all(texts).text))
        self.clear_labels()
        self.labels.add(dict(zip(texts, (z * (z > shared["cut"])).tolist(), strict=True)))
        self.extra["pairs"] = {"pairs": len(pairs), "decisive_pairs": decisive}
        return state.replace(shared=shared)

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.extra["pairs"]
