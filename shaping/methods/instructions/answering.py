"""EAGER's questions, and the model that answers them from an episode so far."""

import collections
import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from shaping.core.words import PADDING, UNKNOWN, Vocabulary
from shaping.methods.instructions import fitting, preprocessing
from shaping.methods.instructions.trajectories import Batches, Steps, TrajectoryModel, at_the_end
from shaping.nn.text_encoders import Sentence
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import stack

NO_ANSWER = PADDING
WIDTH = 128


class Questions(NamedTuple):
    """An instruction's ``K`` questions.

    Attributes:
        words: ``[K, L]``: each is the instruction with one word masked.
        answers: ``[K]``: that word. It is padding where there are fewer than ``K``.
    """

    words: Array
    answers: Array


@functools.lru_cache(maxsize=2**14)
def ask(vocabulary: Vocabulary, unasked: tuple[str, ...], count: int, text: str) -> Questions:
    """Mask each known word in turn, except the ``unasked``. The mask is ``vocabulary.size``."""
    words, skipped = vocabulary.encode(text), [vocabulary.numbers.get(word) for word in unasked]
    places = [i for i, word in enumerate(words) if word > UNKNOWN and word not in skipped][:count]
    masked = np.eye(len(words) + 1, len(words), dtype=bool)[places + [-1] * (count - len(places))]
    return Questions(np.where(masked, vocabulary.size, words), (masked * words).sum(1, np.int32))


def keep_probability(shared: Array) -> Array:
    """The probability of keeping another instruction's question, given the words shared."""
    return 0.095 + 0.325 / (1 + np.exp(6.75 - 3 * shared))


class Answerer(TrajectoryModel):
    """A GRU reads the episode, once for all questions; each then costs two layers a step."""

    def setup(self) -> None:
        super().setup()
        self.sentence = Sentence(self.words + 1, WIDTH)
        self.of_episode, self.of_question = nn.Dense(2 * WIDTH), nn.Dense(2 * WIDTH)
        self.hidden, self.output = nn.Dense(WIDTH), nn.Dense(self.words)

    def __call__(self, steps: Steps, questions: jax.Array) -> jax.Array:
        """Return the logits ``[B, K, words]`` of the answers, after whole episodes."""
        memory, frame = (at_the_end(x, steps.lengths) for x in self.read(steps))
        return self.predict(memory, frame, questions)

    def predict(self, memory: jax.Array, frame: jax.Array, text: jax.Array) -> jax.Array:
        episode = self.of_episode(jnp.concatenate([memory, frame], axis=-1))[:, None]
        x = nn.relu(episode + self.of_question(self.sentence(text)))
        return self.output(nn.relu(self.hidden(x)))


def pretrain(
    demos: Demonstrations, random: np.random.Generator, unasked: tuple[str, ...], updates: int
) -> tuple[Tree, fitting.Facts]:
    """Train an ``Answerer`` to answer an episode's own questions, and to decline others'."""
    split = fitting.train_test_split(demos, random)
    vocabulary, inputs = split.vocabulary(), preprocessing.measure(demos.space, demos.next_obs)
    every = stack([ask(vocabulary, unasked, vocabulary.length, text) for text in split.texts])
    if not (count := int(np.count_nonzero(every.answers, axis=1).max())):
        raise ShapingError("Every word of the instructions is among `unasked`. List fewer there.")
    table, batches = Questions(*(part[:, :count] for part in every)), Batches(demos, inputs)
    network = Answerer(inputs, demos.actions, vocabulary.size)

    def examples(episodes: np.ndarray) -> Tree:
        own, other = split.text_of[episodes], split.others(random, episodes)
        return batches.steps(episodes), *_labelled(_rows(table, own), _rows(table, other))

    def loss(params: Tree, batch: Tree) -> jax.Array:
        steps, questions, weights = batch
        logits = network.apply(params, steps, questions.words)
        errors = optax.softmax_cross_entropy_with_integer_labels(logits, questions.answers)
        return (errors * weights).sum() / (weights.sum() + 1e-9)

    def draw() -> Tree:
        return examples(batches.draw(random, split.training))

    steps, questions, _ = draw()
    params = jax.jit(network.init)(jax.random.key(0), steps, questions.words)
    params = fitting.fit(loss, params, draw, updates)

    answer, right, asked = jax.jit(network.apply), [], []
    for episodes, size in batches.cover(split.held_out):
        steps, questions, weights = examples(episodes)
        answers = answer(params, steps, questions.words).argmax(-1)
        right.append((answers == questions.answers)[:size])
        asked.append(weights[:size] > 0)
    (own, other), counted = (np.split(np.concatenate(x), 2, axis=1) for x in (right, asked))
    halves = (_rows(table, split.text_of[e]) for e in (split.training, split.held_out))
    report = {
        "accuracy": _accuracy(own, counted[0]),
        "accuracy_from_the_question_alone": _guessing_accuracy(*halves),
        "no_answer_when_mismatched": _accuracy(other, counted[1]),
    }
    return params, split.facts(report, sight=inputs, unasked=unasked, questions=count)


def _rows(table: Questions, rows: np.ndarray) -> Questions:
    return Questions(table.words[rows], table.answers[rows])


def _labelled(own: Questions, other: Questions) -> tuple[Questions, np.ndarray]:
    """Join ``[B, K]`` questions and as many that have no answer; return them with their weights."""
    exists = other.answers != PADDING
    shared = (exists & (other.answers[:, :, None] == own.answers[:, None]).any(-1)).sum(-1)
    # Where the instructions differ only in the masked word, the question is the episode's own.
    is_own = (other.words[:, :, None] == own.words[:, None]).all(-1).any(-1)
    weights = own.answers != PADDING, exists * ~is_own * keep_probability(shared)[:, None]
    answers = own.answers, np.full_like(other.answers, NO_ANSWER)
    joined = Questions(np.concatenate([own.words, other.words], 1), np.concatenate(answers, 1))
    return joined, np.concatenate(weights, 1, dtype=np.float32)


def _accuracy(right: np.ndarray, counted: np.ndarray) -> float:
    return float((right & counted).sum() / max(counted.sum(), 1))


def _guessing_accuracy(training: Questions, held_out: Questions) -> float:
    """Return the accuracy of the most frequent answer in training to the same question.

    For a new question, that is the most frequent after the same word.
    """

    def cases(questions: Questions) -> list[tuple[bytes, int, int]]:
        exists = questions.answers != PADDING
        words = np.pad(questions.words[exists], [(0, 0), (1, 0)])
        before = words[np.arange(len(words)), words.argmax(axis=1) - 1]  # the mask is the highest
        return list(zip(map(bytes, words), before, questions.answers[exists], strict=True))

    counts = collections.Counter((clue, w) for *clues, w in cases(training) for clue in clues)
    best = dict(pair for pair, _ in reversed(counts.most_common()))
    right = [best.get(whole, best.get(before)) == w for whole, before, w in cases(held_out)]
    return float(np.mean(right or 0))
