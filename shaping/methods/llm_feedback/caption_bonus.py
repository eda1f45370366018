"""The bonus for a helpful caption, which ONI and its baselines share."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Metrics, Spec, State, Transition, static
from shaping.core.features import Feature
from shaping.core.traits import Traits
from shaping.judges import captions
from shaping.judges.captions import Caption
from shaping.judges.label_store import Labels
from shaping.memory.tables import OVERFLOWS, Capacity, CountTable
from shaping.methods.llm_feedback.judged import Judged
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, NonNegative, SweepRange


class CaptionBonus(Judged):
    r"""A bonus for helpful captions. Methods differ in ``f``, and in when they learn it.

    .. math:: b = w \, f(m') / N(m')^z

    ``m'`` is the caption after the action, and the record ``N`` counts it within the episode, this
    step included. An empty caption has no bonus. A correction that disagrees with the sign of
    ``f`` replaces ``f`` by 0 or 1.

    A caption that reports what the goal forbids gets ``b = -w p`` instead. That does not fade, or
    breaking a rule would soon be free.

    Attributes:
        weight: ``w``.
        exponent: ``z``.
        penalty: ``p``.
        merge_numbers: Count captions that differ only in their numbers as one. By default only
            timestamps, as in "Turn 7:", are merged.
        capacity: The initial size of the table of an episode's captions.
    """

    weight: Finite = 0.4
    exponent: Annotated[NonNegative, SweepRange(1, 4)] = 3.0
    merge_numbers: bool | None = static(None)
    capacity: Capacity = static(2**12)
    penalty: NonNegative = 0.25

    def init_model(self, key: jax.Array) -> Tree:
        """Make the shared state behind ``f``."""
        raise NotImplementedError

    def helpfulness(self, model: Tree, caption: Caption) -> jax.Array:
        """Return ``f`` ``[B]``."""
        raise NotImplementedError

    def is_forbidden(self, model: Tree, caption: Caption) -> jax.Array:
        """Return ``[B]``, whether the judge found something that the goal forbids."""
        return jnp.zeros_like(caption.present)

    def empty_labels(self) -> Labels:
        corrections = {captions.clean(text): label for text, label in self.corrections}
        return Labels(self.helpful_above, corrections)

    def features(self) -> Tree:
        timeless = self.merge_numbers is None
        encode = captions.encode_with_timeless_key if timeless else captions.encode
        features = {"caption": Feature(self.caption, encode, at_reset="")}
        if self.merge_numbers:
            features["counted"] = Feature(self.caption, captions.key_without_numbers, at_reset="")
        return features

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(self.init_model(key), CountTable.create(self.capacity, spec.num_envs))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        counts, _ = state.episodic.clear(mask).add(_counted(features), mask)
        return state.replace(episodic=counts)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        counts, seen = state.episodic.add(_counted(transition.next_features), transition.valid)
        return state.replace(episodic=counts), seen

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        caption = transition.next_features["caption"]
        helpful, neutral, banned = (self._corrected_to(label, caption) for label in (1, 0, -1))
        f = self.helpfulness(state.shared, caption)
        f = jnp.where(helpful & (f <= 0), 1.0, f)
        f = jnp.where(neutral | ~caption.present, 0.0, f)
        forbidden = banned | (self.is_forbidden(state.shared, caption) & ~(helpful | neutral))
        return jnp.where(
            forbidden, 0.0 - self.weight * self.penalty, self.weight * f / record**self.exponent
        )

    def traits(self) -> Traits:
        return super().traits().reporting(overflows=OVERFLOWS)

    def diagnostics(self, state: State) -> Metrics:
        return state.episodic.diagnostics()

    def _corrected_to(self, wanted: int, caption: Caption) -> jax.Array:
        keys = [captions.encode(text).key for text, label in self.corrections if label == wanted]
        first, second = np.array(keys, np.uint32).reshape(-1, 2).T[:, :, None]
        return jnp.any((caption.key[:, 0] == first) & (caption.key[:, 1] == second), axis=0)


def _counted(features: Tree) -> Tree:
    caption = features["caption"]
    return features.get("counted", caption.key if caption.timeless is None else caption.timeless)
