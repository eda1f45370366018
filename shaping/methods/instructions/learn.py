"""LEARN: a potential from how well the actions so far fit the instruction."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from shaping.core.contract import Transition, static
from shaping.core.history_potential import HistoryPotential
from shaping.methods.instructions import fitting
from shaping.methods.instructions.embeddings import embed
from shaping.methods.instructions.fitting import Facts
from shaping.methods.instructions.instructed import Pretrained
from shaping.nn.text_encoders import Sentence
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.pytree import Tree

WIDTH, BATCH = 64, 128


class RelatednessNetwork(nn.Module):
    """The logit that action frequencies and a text are related, or 0 if no word of it is known.

    Attributes:
        words: The size of the vocabulary, or 0 if the text comes as a sentence encoder's vector.
    """

    words: int

    @nn.compact
    def __call__(self, frequencies: jax.Array, text: jax.Array) -> jax.Array:
        if self.words:
            meaning = Sentence(self.words, WIDTH, name="Sentence_0")(text)
        else:
            meaning = text * text.shape[-1] ** 0.5
        x = jnp.concatenate([nn.Dense(WIDTH)(meaning), nn.Dense(WIDTH)(4 * frequencies)], axis=-1)
        for _ in range(2):
            x = nn.Dense(WIDTH)(nn.relu(x))
        return nn.Dense(1)(nn.relu(x))[..., 0] * meaning.any(axis=-1)


class LEARN(HistoryPotential, Pretrained, stored_as="LEARN"):
    r"""Language-action rewards (Goyal, Niekum and Mooney, 2019).

    .. math:: \Phi = p(\text{related} \mid f, x) - p(\text{unrelated} \mid f, x)

    ``f`` is each action's share of the episode so far, and ``x`` the instruction.

    Attributes:
        encoder: A pretrained sentence encoder, for free-form descriptions. Without one, words are
            learned from the demonstrations.
    """

    name = "learn"
    pretraining_settings = ("updates", "encoder")
    reads_observations = False

    encoder: str | None = static(None)

    def features(self) -> Tree:
        return {"text": self._text_feature(self._encode)}

    def blank(self, batch: int) -> Tree:
        return jnp.zeros((batch, self.frozen.facts["actions"]))

    def follow(self, memory: Tree, transition: Transition) -> tuple[Tree, jax.Array]:
        model, counts = self.frozen, memory + jax.nn.one_hot(transition.action, memory.shape[1])
        network = RelatednessNetwork(0 if model.facts["encoder"] else model.vocabulary.size)
        logit: Any = network.apply(model.params, _frequencies(counts), transition.features["text"])
        return counts, jnp.tanh(logit / 2)

    def pretrain(self, demos: Demonstrations, random: np.random.Generator) -> tuple[Tree, Facts]:
        split = fitting.train_test_split(demos, random, only_successes=False)
        vocabulary, encoder = split.vocabulary(), self.encoder
        encode = functools.partial(embed, encoder) if encoder else vocabulary.encode
        texts = np.array([encode(text) for text in split.texts])
        network = RelatednessNetwork(0 if encoder else vocabulary.size)
        totals = np.cumsum(np.eye(demos.actions, dtype=int)[demos.action], axis=0)
        totals = np.pad(totals, [(1, 0), (0, 0)])

        def examples(episodes: np.ndarray) -> Tree:
            """A stretch of each episode with its text, and as many pairs that are unrelated."""
            ends = np.sort(random.integers(demos.lengths[episodes], size=(2, len(episodes))), 0)
            first, last = demos.starts[episodes] + ends
            real, own = _frequencies(totals[last + 1] - totals[first]), split.text_of[episodes]
            swaps = random.random(len(episodes)) < 0.5
            fake = np.where(swaps[:, None], real, _frequencies(random.random(real.shape)))
            other = np.where(swaps, split.others(random, episodes), own)
            return np.array([real, fake], np.float32), texts[[own, other]]

        def loss(params: Tree, batch: Tree) -> jax.Array:
            logits = network.apply(params, *batch)
            return optax.sigmoid_binary_cross_entropy(logits, np.array([[1.0], [0.0]])).mean()

        def draw() -> Tree:
            return examples(random.choice(split.training, BATCH))

        params = fitting.fit(loss, network.init(jax.random.key(0), *draw()), draw, self.updates)
        related, unrelated = network.apply(params, *examples(np.repeat(split.held_out, 10)))
        accuracy = float(np.mean([related > 0, unrelated < 0]))  # type: ignore[operator]
        return params, split.facts({"accuracy": accuracy}, encoder=encoder)

    def _encode(self, text: Any) -> np.ndarray:
        encoder = self.frozen.facts["encoder"]
        return embed(encoder, text) if encoder else self.frozen.vocabulary.encode(text)


def _frequencies(counts: Any) -> Any:
    return counts / counts.sum(axis=-1, keepdims=True)
