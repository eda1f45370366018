"""What all pretraining shares: the held-out episodes, the vocabulary and the optimiser."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax

from shaping.core.words import Vocabulary, split
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar
from shaping.utils.pytree import Tree

FEWEST_EPISODES, MOST_WORDS = 10, 128


class TrainTestSplit(NamedTuple):
    """Demonstrations, sorted out.

    Attributes:
        texts: The distinct instructions.
        text_of: The index among those of each episode's.
        training, held_out: Episodes; a tenth is held out.
    """

    texts: list[str]
    text_of: np.ndarray
    training: np.ndarray
    held_out: np.ndarray

    def vocabulary(self) -> Vocabulary:
        sentences = [split(text)[:MOST_WORDS] for text in self.texts]
        words = sorted({word for sentence in sentences for word in sentence})
        return Vocabulary(tuple(words), max(map(len, sentences)))

    def others(self, random: np.random.Generator, episodes: np.ndarray) -> np.ndarray:
        """Draw for each episode the index of an instruction that is not its own."""
        shift = random.integers(1, len(self.texts), len(episodes))
        return (self.text_of[episodes] + shift) % len(self.texts)


def train_test_split(
    shown: Demonstrations, random: np.random.Generator, only_successes: bool = True
) -> TrainTestSplit:
    """Leave out the episodes whose instruction has no words, and any failures; split the rest."""
    kept = shown.succeeded | (not only_successes)
    if failures := np.count_nonzero(~kept):
        warnings.warn(
            f"{failures:,} of the demonstrations have no positive return, and are left out.",
            stacklevel=1,
        )
    spelled = [
        tuple(split(text) if k else ()) for text, k in zip(shown.instructions, kept, strict=True)
    ]
    texts = {words: text for words, text in zip(spelled, shown.instructions, strict=True) if words}
    numbers = {words: number for number, words in enumerate(texts)}
    text_of = np.array([numbers.get(words, -1) for words in spelled])
    episodes = random.permutation(np.flatnonzero(text_of >= 0))
    if len(episodes) < FEWEST_EPISODES or len(texts) < 2:
        raise ShapingError(
            f"The demonstrations have {len(episodes)} episodes with an instruction, and "
            f"{len(texts)} distinct ones. Pretraining tells instructions apart: bring "
            f"{FEWEST_EPISODES} episodes or more, with at least two."
        )
    held_out, training = np.split(episodes, [len(episodes) // 10])
    return TrainTestSplit(list(texts.values()), text_of, training, held_out)


def fit(
    loss: Callable[[Tree, Tree], jax.Array], params: Tree, draw: Callable[[], Tree], updates: int
) -> Tree:
    """Minimise ``loss(params, batch)`` over batches from ``draw``."""
    schedule = optax.warmup_cosine_decay_schedule(1e-4, 3e-3, updates // 20, updates + 1)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=0.1))

    @jax.jit
    def update(params: Tree, state: Tree, batch: Tree) -> tuple[Tree, Tree, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(params, batch)
        changes, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, changes), state, value

    state = optimizer.init(params)
    for _ in (bar := progress_bar("pretrain", updates, "update", range(updates))):
        params, state, value = update(params, state, draw())
        bar.set_postfix_str(f"loss {float(value):.3g}", refresh=False)
    return params
