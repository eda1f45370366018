"""Networks from a caption's bytes ``uint8[N, L]`` to one number ``[N]``."""

import warnings
from collections.abc import Iterable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from shaping.judges.captions import CAPTION_BYTES
from shaping.nn.convolution import Convolution
from shaping.nn.preferences import Scorer

NetworkName = Literal["ngram", "convolution"]


class NGramNetwork(nn.Module):
    """A small network over the set of a caption's byte trigrams. Cheap enough for a laptop."""

    bits: int = 11

    @nn.compact
    def __call__(self, text: jax.Array) -> jax.Array:
        byte = jnp.pad(text.astype(jnp.uint32), ((0, 0), (2, 0)))
        trigram = byte[:, :-2] << 16 | byte[:, 1:-1] << 8 | byte[:, 2:]
        bucket = trigram * jnp.uint32(2654435761) >> (32 - self.bits)  # Knuth's hash
        rows = jnp.arange(len(text))[:, None]
        bag = jnp.zeros((len(text), 2**self.bits)).at[rows, bucket].add(1.0 * (text != 0))
        hidden = nn.relu(nn.Dense(32)(jnp.minimum(bag, 1.0)))
        return nn.Dense(1)(hidden)[:, 0]


class ConvolutionalNetwork(nn.Module):
    """The character-level network of ONI and Motif (after Zhang, Zhao and LeCun, 2015)."""

    @nn.compact
    def __call__(self, text: jax.Array) -> jax.Array:
        x = nn.Embed(256, 32)(text.astype(jnp.int32)) * (text != 0)[..., None]
        layers = [(7, True), (7, True), (3, False), (3, False), (3, False), (3, True)]
        for i, (size, pool) in enumerate(layers):
            x = nn.relu(Convolution(64, size, name=f"Convolution_{i}")(x))
            if pool:
                x = x[:, : x.shape[1] // 3 * 3].reshape(len(x), -1, 3, 64).max(axis=2)
        x = x.reshape(len(x), -1)
        for width in (128, 512, 512):
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(1)(x)[:, 0]


NETWORKS: dict[str, nn.Module] = {"ngram": NGramNetwork(), "convolution": ConvolutionalNetwork()}


def warn_of_long(texts: Iterable[str]) -> None:
    if any(len(text.encode()) > CAPTION_BYTES for text in texts):
        warnings.warn(
            f"Of a caption over {CAPTION_BYTES} bytes, the judge reads all, but the network only "
            "the start and a hash. Put the event first, or use ONI's retrieval."
        )


def caption_scorer(network: NetworkName, key: jax.Array, members: int = 1) -> Scorer:
    return Scorer.create(NETWORKS[network], key, np.zeros((1, CAPTION_BYTES), np.uint8), members)
