"""A recurrent summary of an episode so far, and batches of demonstrations to train it on."""

from collections.abc import Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from shaping.methods.instructions.preprocessing import Sight, see
from shaping.nn.encoders import Encoder, one_hot
from shaping.nn.text_encoders import is_grid, symbols_of
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.pytree import Array

MEMORY, FRAME, CELL = 64, 128, 12  # widths
MOST_EPISODES, MOST_STEPS = 64, 2048  # in a batch


class Steps(NamedTuple):
    """``B`` episodes, each padded to ``T`` steps with its last one.

    Attributes:
        seen, action: ``[T, B, ...]``: each action, and what was seen after it.
        lengths: ``[B]``.
    """

    seen: tuple[Array, ...]
    action: Array
    lengths: Array


class Frames(nn.Module):
    """Maps what is seen, ``[T, B, ...]``, to ``[T, B, FRAME]``."""

    sight: Sight

    @nn.compact
    def __call__(self, seen: tuple[jax.Array, ...]) -> jax.Array:
        parts = []
        for part, x in zip(self.sight, seen, strict=True):
            x = jax.lax.collapse(x, 0, 2)
            if is_grid(part.space):
                sizes = symbols_of(part.space)
                cells = one_hot(x.reshape(-1, len(sizes)), sizes)
                parts.append(nn.relu(nn.Dense(CELL)(cells)).reshape(len(x), -1))
            else:
                parts.append(Encoder(part.space)(x))
        x = nn.relu(nn.LayerNorm()(nn.Dense(FRAME)(jnp.concatenate(parts, axis=1))))
        return x.reshape(*seen[0].shape[:2], FRAME)


class Memory(nn.Module):
    """A GRU over frames and actions ``[T, B]``; it returns each step's state."""

    actions: int

    @nn.compact
    def __call__(self, memory: jax.Array, frames: jax.Array, action: jax.Array) -> jax.Array:
        x = jnp.concatenate([frames, jax.nn.one_hot(action, self.actions)], axis=-1)
        return jnp.asarray(nn.RNN(nn.GRUCell(MEMORY), time_major=True)(x, initial_carry=memory))


def blank_memory(batch: int) -> jax.Array:
    return jnp.zeros((batch, MEMORY))


def at_the_end(x: jax.Array, lengths: jax.Array) -> jax.Array:
    """Pick each episode's last step from ``[T, B, ...]``."""
    return x[lengths - 1, jnp.arange(len(lengths))]


def _batch_size(span: int) -> int:
    return max(2, min(MOST_EPISODES, MOST_STEPS // span))


class Batches:
    """Batches of episodes of similar lengths, so that little is padding and few shapes compile."""

    def __init__(self, demonstrations: Demonstrations, sight: Sight) -> None:
        self._demonstrations, self._sight = demonstrations, sight
        self._spans = 4 ** np.ceil(np.log2(demonstrations.lengths.clip(16)) / 2).astype(int)

    def draw(self, random: np.random.Generator, episodes: np.ndarray) -> np.ndarray:
        """Return a batch, in which each of ``episodes`` is as likely as any other."""
        span = self._spans[random.choice(episodes)]
        return random.choice(episodes[self._spans[episodes] == span], _batch_size(span))

    def cover(self, episodes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yield batches that hold each of ``episodes`` once, and how much of each is no padding."""
        for span in np.unique(self._spans[episodes]):
            alike, size = episodes[self._spans[episodes] == span], _batch_size(span)
            for start in range(0, len(alike), size):
                yield np.resize(alike[start:], size), min(size, len(alike) - start)

    def steps(self, batch: np.ndarray) -> Steps:
        shown = self._demonstrations
        lengths = shown.lengths[batch]
        rows = shown.starts[batch] + np.arange(self._spans[batch[0]])[:, None].clip(0, lengths - 1)
        seen = see(self._sight, jax.tree.map(lambda x: x[rows], shown.next_obs), batch=2)
        return Steps(seen, shown.action[rows], lengths)
