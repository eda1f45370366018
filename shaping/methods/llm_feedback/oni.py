"""ONI: online intrinsic rewards from a language model's feedback.

Zheng, Henaff, Zhang, Grover and Amos, 2024. Its three variants differ in ``CaptionBonus``'s ``f``.
"""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from pydantic import Field

from shaping.core.contract import Metrics, State, Transition, static
from shaping.core.upgrades import Addition
from shaping.judges.captions import Caption
from shaping.judges.judge import HELPFUL
from shaping.judges.label_store import Labels
from shaping.memory.tables import ValueTable
from shaping.methods.llm_feedback.caption_networks import NetworkName, caption_scorer, warn_of_long
from shaping.methods.llm_feedback.online import LookupBonus, OnlineBonus, forbidden_in, with_values
from shaping.nn.preferences import Members, Scorer, bradley_terry_loss, preference_by
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction, Positive, Size
from shaping.utils.spaces import stack

MAX_FORBIDDEN = 2**16


class Retrieval(LookupBonus, stored_as="Retrieval"):
    """``f`` is 1 once the judge has labelled this exact caption helpful, and otherwise 0."""

    name: ClassVar[str] = "oni"

    def reward_for(self, score: float) -> float:
        return float(score > HELPFUL)


class Forbidden(Addition):
    """The captions that the judge found forbidden. No penalty rests on a network's guess."""

    table: ValueTable

    def add(self, scores: Mapping[str, float]) -> Self:
        if not (found := forbidden_in(scores)):
            return self
        is_blank = not self.table.keys.epoch.any()  # as loaded from format 1
        return self.replace(
            table=with_values(ValueTable.create(MAX_FORBIDDEN) if is_blank else self.table, found)
        )


class RewardModel(Scorer, kw_only=True):
    forbidden: Forbidden


class RewardModelONI(OnlineBonus):
    """A variant whose ``f`` comes from a network, and so covers captions that were never judged.

    Attributes:
        network: ``"ngram"``, or the paper's ``"convolution"``, which needs a GPU to be fast.
        members: The size of its ensemble.
        burst: Gradient steps whenever labels arrive, until there are ``burst_until`` labels.
            Otherwise there is one step per rollout.
    """

    name: ClassVar[str] = "oni"

    network: NetworkName = static("ngram")
    members: Members = static(1)
    learning_rate: Positive = 1e-3
    batch_size: Annotated[int, Field(ge=2)] = static(128)
    burst: Size = static(32)
    burst_until: Size = static(25_000)

    @staticmethod
    def loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """Return the loss ``[batch_size]``. The targets are from ``Labels.target``."""
        raise NotImplementedError

    def init_model(self, key: jax.Array) -> Tree:
        scorer = caption_scorer(self.network, key, self.members)
        return RewardModel(**vars(scorer), forbidden=Forbidden(ValueTable.create(MAX_FORBIDDEN)))

    def is_forbidden(self, model: RewardModel, caption: Caption) -> jax.Array:
        return model.forbidden.table.get(caption.key) < 0

    def fit_labels(
        self, state: State, labels: Labels, new: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        state = state.replace(
            shared=state.shared.replace(forbidden=state.shared.forbidden.add(new))
        )
        if not labels.helpful:  # there is nothing to learn yet
            return state, {}
        warn_of_long(new)
        steps = self.burst if new and len(labels) < self.burst_until else 1
        batches = stack([labels.sample(rng, self.batch_size) for _ in range(steps)])
        model, losses = state.shared.fit(self.loss, self.learning_rate, *batches)
        return state.replace(shared=model), {"loss": losses.mean()}


class Classification(RewardModelONI, stored_as="Classification"):
    r""":math:`f = [P(\text{helpful} \mid m) > \text{threshold}]`, trained by cross-entropy."""

    threshold: Fraction = 0.5

    def helpfulness(self, model: Scorer, caption: Caption) -> jax.Array:
        probability = jax.nn.sigmoid(model.scores(caption.text)).mean(axis=1)
        return jnp.where(model.trained & (probability > self.threshold), 1.0, 0.0)

    @staticmethod
    def loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(outputs, targets > 0)


class Ranking(RewardModelONI, stored_as="Ranking"):
    r""":math:`f = z \, [z > \nu]`, where ``z`` is a Bradley-Terry score, standardised.

    Of two captions, the one that the judge scored higher wins. If neither is helpful, they tie.

    Attributes:
        threshold: :math:`\nu`.
        horizon: About how many recent steps the mean and deviation cover. The network's scores
            have no fixed zero, so statistics of its early outputs would mislead.
    """

    weight: Finite = 0.05
    threshold: Finite = 1.0
    horizon: Positive = 50_000.0

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        model, caption = state.shared, transition.next_features["caption"]
        counts = transition.valid & model.trained
        moments = model.moments.update(model.scores(caption.text), counts, self.horizon)
        return super().remember(state.replace(shared=model.replace(moments=moments)), transition)

    def helpfulness(self, model: Scorer, caption: Caption) -> jax.Array:
        return model.standard_score_above(self.threshold, caption.text)

    @staticmethod
    def loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
        preference = preference_by(targets, jnp.roll(targets, 1))
        return bradley_terry_loss(outputs, jnp.roll(outputs, 1), preference)
