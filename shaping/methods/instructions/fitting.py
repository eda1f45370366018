"""What all pretraining shares: the held-out episodes, the vocabulary and the optimiser."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from shaping.core.words import Vocabulary, split
from shaping.nn.optimize import Loss, gradient_step
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar
from shaping.utils.pytree import Tree

MIN_EPISODES, MAX_WORDS = 10, 128
Facts = dict[str, Any]  # the JSON data that is stored with a model


class TrainTestSplit(NamedTuple):
    """The indices of the ``training`` episodes, and of the tenth that is ``held_out``.

    Attributes:
        texts: The distinct instructions.
        text_of: For each episode, its instruction's index in ``texts``.
    """

    texts: list[str]
    text_of: np.ndarray
    training: np.ndarray
    held_out: np.ndarray

    def vocabulary(self) -> Vocabulary:
        sentences = [split(text)[:MAX_WORDS] for text in self.texts]
        words = sorted({word for sentence in sentences for word in sentence})
        return Vocabulary(tuple(words), max(map(len, sentences)))

    def others(self, random: np.random.Generator, episodes: np.ndarray) -> np.ndarray:
        """Draw for each episode the index of an instruction that is not its own."""
        shift = random.integers(1, len(self.texts), len(episodes))
        return (self.text_of[episodes] + shift) % len(self.texts)

    def facts(self, report: dict[str, float], **own: Any) -> Facts:
        """Describe a model by its vocabulary, its ``own`` facts and its held-out results."""
        words, report = self.vocabulary(), {"held_out_episodes": len(self.held_out), **report}
        return {"words": words.words, "length": words.length, **own, "report": report}


def train_test_split(
    demos: Demonstrations, random: np.random.Generator, only_successes: bool = True
) -> TrainTestSplit:
    """Leave out the episodes whose instruction has no words, and any failures; split the rest."""
    kept = demos.succeeded | (not only_successes)
    if failures := np.count_nonzero(~kept):
        warnings.warn(
            f"{failures:,} of the demonstrations have no positive return, and are left out."
        )
    pairs = zip(demos.instructions, kept, strict=True)
    sentences = [tuple(split(text) if keep else ()) for text, keep in pairs]
    texts = dict(zip(sentences, demos.instructions, strict=True))
    texts.pop((), None)
    numbers = {words: number for number, words in enumerate(texts)}
    text_of = np.array([numbers.get(words, -1) for words in sentences])
    episodes = random.permutation(np.flatnonzero(text_of >= 0))
    if len(episodes) < MIN_EPISODES or len(texts) < 2:
        raise ShapingError(
            f"The demonstrations have {len(episodes)} episodes with an instruction, and "
            f"{len(texts)} distinct ones. Pretraining needs at least {MIN_EPISODES} episodes "
            "and two distinct instructions."
        )
    held_out, training = np.split(episodes, [len(episodes) // 10])
    return TrainTestSplit(list(texts.values()), text_of, training, held_out)


def fit(loss: Loss, params: Tree, draw: Callable[[], Tree], updates: int) -> Tree:
    """Minimise ``loss(params, batch)`` over batches from ``draw``."""
    schedule = optax.warmup_cosine_decay_schedule(1e-4, 3e-3, updates // 20, updates + 1)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=0.1))
    step, state = jax.jit(partial(gradient_step, loss, optimizer)), optimizer.init(params)
    for _ in (bar := progress_bar("pretrain", updates, "update", range(updates))):
        (params, state), value = step((params, state), draw())
        bar.set_postfix_str(f"loss {float(value):.3g}", refresh=False)
    return params
