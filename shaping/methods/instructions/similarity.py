"""Potentials from the cosine between the instruction and what the agent has done so far."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from shaping.core.contract import Transition, static
from shaping.core.features import Feature, Source
from shaping.core.history_potential import HistoryPotential
from shaping.judges.other_models import DEFAULT_ENCODER
from shaping.methods.instructions import fitting, image_text, preprocessing
from shaping.methods.instructions.embeddings import Embedder, embed
from shaping.methods.instructions.fitting import Facts
from shaping.methods.instructions.instructed import Instructed, Pretrained
from shaping.methods.instructions.trajectories import (
    Batches,
    Steps,
    TrajectoryModel,
    at_the_end,
    blank_memory,
)
from shaping.nn.text_encoders import Sentence
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.pytree import Tree

WIDTH = 64
SCALE = 10.0  # of the cosine, in the losses
VIP_GAMMA, IDM_WEIGHT = 0.98, 1.5


class CaptionSimilarity(HistoryPotential, Instructed, stored_as="CaptionSimilarity"):
    r""":math:`\Phi = \cos(E(\text{caption}), E(\text{instruction}))`, and 0 if either is empty.

    Attributes:
        caption: A function from one observation to its description, or the ``info`` key of that.
        encoder: ``E``: a sentence encoder's name, or a function from a text to a vector.
    """

    name = "goal_similarity"

    caption: Source = static("caption", from_task=True)
    encoder: Embedder = static(DEFAULT_ENCODER)

    def features(self) -> Tree:
        encode = functools.partial(embed, self.encoder)
        caption = Feature(self.caption, encode, at_reset="")
        return {"text": self._text_feature(encode), "caption": caption}

    def first(self, features: Tree) -> jax.Array:
        return (features["text"] * features["caption"]).sum(axis=-1)

    def follow(self, memory: Tree, transition: Transition) -> tuple[Tree, jax.Array]:
        return memory, self.first(transition.next_features)


class ImageSimilarity(HistoryPotential, Instructed, stored_as="ImageSimilarity"):
    r""":math:`\Phi = \cos(E(\text{image}), E(\text{instruction}))`, after Kim et al. (2023).

    Attributes:
        image: A function from one observation to a colour image, or the ``info`` key of that. By
            default it is the observation's only one.
        encoder: ``E``: the name or the folder of a CLIP or SigLIP model.
    """

    name = "goal_similarity"

    image: Source | None = static(None)
    encoder: str = static(image_text.DEFAULT_MODEL)

    def features(self) -> Tree:
        encode = functools.partial(image_text.embed_image, self.encoder)
        text = self._text_feature(functools.partial(image_text.embed_text, self.encoder))
        return {"text": text, "image": Feature(self.image or image_text.image_in, encode)}

    def first(self, features: Tree) -> jax.Array:
        return (features["text"] * features["image"]).sum(axis=-1)

    def follow(self, memory: Tree, transition: Transition) -> tuple[Tree, jax.Array]:
        return memory, self.first(transition.next_features)


class DualEncoder(TrajectoryModel):
    """Embeds an episode so far and an instruction in one space."""

    def setup(self) -> None:
        super().setup()
        self.episode = nn.Sequential([nn.Dense(2 * WIDTH), nn.relu, nn.Dense(WIDTH)])
        self.sentence = Sentence(self.words, WIDTH)
        self.inverse = nn.Sequential([nn.Dense(2 * WIDTH), nn.relu, nn.Dense(self.actions)])

    def __call__(self, steps: Steps, words: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return the episodes ``[T, B]`` and the texts ``[B]``, and the later actions' logits."""
        (memories, frames), texts = self.read(steps), unit(self.sentence(words))
        pairs = frames[:-1], frames[1:], jnp.repeat(texts[None], len(frames) - 1, axis=0)
        return self._embed(memories, frames), texts, self.inverse(jnp.concatenate(pairs, axis=-1))

    def predict(self, memory: jax.Array, frame: jax.Array, text: jax.Array) -> jax.Array:
        return (self._embed(memory, frame) * unit(self.sentence(text))).sum(axis=-1)

    def _embed(self, memory: jax.Array, frame: jax.Array) -> jax.Array:
        return unit(self.episode(jnp.concatenate([memory, frame], axis=-1)))


def vip_loss(
    first: jax.Array, here: jax.Array, there: jax.Array, d: jax.Array, counted: jax.Array
) -> jax.Array:
    r""":math:`-(1 - \gamma) \overline{s_0} + \log \overline{\exp(s_t - d - \gamma s_{t+1})}`."""
    spread = jax.nn.logsumexp(here - d - VIP_GAMMA * there, where=counted) - jnp.log(counted.sum())
    return -(1 - VIP_GAMMA) * first.mean() + spread


class TrajectorySimilarity(HistoryPotential, Pretrained, stored_as="TrajectorySimilarity"):
    r""":math:`\Phi = \cos(\text{episode so far}, \text{instruction})`, in a learned space.

    It is trained with ARP's two losses (Kim et al., 2023), and with CLIP's on the episodes' ends,
    which aligns the two encoders as ARP's pretrained CLIP does.
    """

    name = "goal_similarity"

    def features(self) -> Tree:
        words = self._text_feature(lambda text: self.frozen.vocabulary.encode(text))
        return {"words": words, "seen": self._obs_feature()}

    def blank(self, batch: int) -> Tree:
        return blank_memory(batch)

    def follow(self, memory: Tree, transition: Transition) -> Any:
        return self._step_model(DualEncoder, memory, transition, transition.features["words"])

    def pretrain(self, demos: Demonstrations, random: np.random.Generator) -> tuple[Tree, Facts]:
        split = fitting.train_test_split(demos, random)
        vocabulary, inputs = split.vocabulary(), preprocessing.measure(demos.space, demos.next_obs)
        words, batches = np.array([*map(vocabulary.encode, split.texts)]), Batches(demos, inputs)
        network = DualEncoder(inputs, demos.actions, vocabulary.size)

        def draw() -> Tree:
            episodes = batches.draw(random, split.training)
            return batches.steps(episodes), words[split.text_of[episodes]]

        @jax.jit
        def rise(params: Tree, steps: Steps, words: jax.Array) -> jax.Array:
            episodes, texts, _ = network.apply(params, steps, words)  # type: ignore[misc]
            return ((at_the_end(episodes, steps.lengths) - episodes[0]) * texts).sum(axis=-1)

        params = jax.jit(network.init)(jax.random.key(0), *draw())
        params = fitting.fit(functools.partial(_loss, network), params, draw, self.updates)
        rises = []
        for episodes, size in batches.cover(split.held_out):
            texts = split.text_of[episodes], split.others(random, episodes)
            steps = batches.steps(episodes)
            rises.append([rise(params, steps, words[each])[:size] for each in texts])
        own, other = np.concatenate(rises, axis=1).mean(axis=1).tolist()
        return params, split.facts({"rise": own, "rise_when_mismatched": other}, sight=inputs)


def _loss(network: DualEncoder, params: Tree, batch: tuple[Steps, jax.Array]) -> jax.Array:
    steps, words = batch
    episodes, texts, logits = network.apply(params, steps, words)  # type: ignore[misc]
    s = SCALE * (episodes * texts).sum(-1)
    left = steps.lengths - 1 - jnp.arange(len(episodes))[:, None]
    # The last step leads to itself, at no cost.
    there = jnp.where(left > 0, jnp.roll(s, -1, axis=0), s)
    vip = vip_loss(s[0], s, there, -1.0 * (left > 0), left >= 0)
    errors = optax.softmax_cross_entropy_with_integer_labels(logits, steps.action[1:])
    idm = (errors * (left[1:] >= 0)).sum() / jnp.maximum((left[1:] >= 0).sum(), 1)
    pairs = SCALE * at_the_end(episodes, steps.lengths) @ texts.T
    same = (words[:, None] == words).all(-1)
    clip = sum(optax.softmax_cross_entropy(x, same / same.sum(1)).mean() for x in (pairs, pairs.T))
    return vip + IDM_WEIGHT * idm + clip / 2


def unit(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).sum(axis=-1, keepdims=True) + 1e-12)
