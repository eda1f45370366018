"""A recurrent summary of an episode so far, and batches of demonstrations to train it on."""

from collections.abc import Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from shaping.methods.instructions.preprocessing import Inputs, preprocess
from shaping.nn.encoders import Encoder, numbered, one_hot
from shaping.nn.text_encoders import is_grid, symbols_of
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.pytree import Array, Tree

MEMORY, FRAME, CELL = 64, 128, 12  # widths
MAX_EPISODES, MAX_STEPS = 64, 2048  # in a batch


class Steps(NamedTuple):
    """``B`` episodes, each padded to ``T`` steps with its last one.

    Attributes:
        obs, action: ``[T, B, ...]``: each action, and the observation after it.
        lengths: ``[B]``.
    """

    obs: tuple[Array, ...]
    action: Array
    lengths: Array


class Frames(nn.Module):
    """Maps preprocessed observations ``[T, B, ...]`` to ``[T, B, FRAME]``."""

    inputs: Inputs

    @nn.compact
    def __call__(self, obs: tuple[jax.Array, ...]) -> jax.Array:
        parts, names = [], numbered("Encoder")
        for part, x in zip(self.inputs, obs, strict=True):
            x = jax.lax.collapse(x, 0, 2)
            if is_grid(part.space):
                sizes = symbols_of(part.space)
                cells = one_hot(x.reshape(-1, len(sizes)), sizes)
                parts.append(nn.relu(nn.Dense(CELL)(cells)).reshape(len(x), -1))
            else:
                parts.append(Encoder(part.space, name=next(names))(x))
        x = nn.relu(nn.LayerNorm()(nn.Dense(FRAME)(jnp.concatenate(parts, axis=1))))
        return x.reshape(*obs[0].shape[:2], FRAME)


class Recurrence(nn.Module):
    """A GRU over frames and actions ``[T, B]``; it returns each step's state."""

    actions: int

    @nn.compact
    def __call__(self, memory: jax.Array, frames: jax.Array, action: jax.Array) -> jax.Array:
        x = jnp.concatenate([frames, jax.nn.one_hot(action, self.actions)], axis=-1)
        return jnp.asarray(nn.RNN(nn.GRUCell(MEMORY), time_major=True)(x, initial_carry=memory))


class TrajectoryModel(nn.Module):
    """The base of the networks that read an episode so far, beside an instruction."""

    inputs: Inputs
    actions: int
    words: int

    def setup(self) -> None:
        self.frames, self.memory = Frames(self.inputs), Recurrence(self.actions)

    def read(self, steps: Steps) -> tuple[jax.Array, jax.Array]:
        """Return the GRU's states and the frames ``[T, B, ...]`` of whole episodes."""
        frames = self.frames(steps.obs)
        return self.memory(blank_memory(len(steps.lengths)), frames, steps.action), frames

    def step(self, memory: Array, obs: Tree, action: Array, text: Array) -> tuple[Array, Array]:
        """Return the memory and the ``predict``ion after one more step."""
        frames = self.frames(jax.tree.map(lambda x: x[None], obs))
        (memory,) = self.memory(memory, frames, action[None])
        return memory, self.predict(memory, frames[0], text)

    def predict(self, memory: jax.Array, frame: jax.Array, text: jax.Array) -> jax.Array:
        raise NotImplementedError


def blank_memory(batch: int) -> jax.Array:
    return jnp.zeros((batch, MEMORY))


def at_the_end(x: jax.Array, lengths: jax.Array) -> jax.Array:
    """Pick each episode's last step from ``[T, B, ...]``."""
    return x[lengths - 1, jnp.arange(len(lengths))]


def _batch_size(span: int) -> int:
    return max(2, min(MAX_EPISODES, MAX_STEPS // span))


class Batches:
    """Batches of episodes of similar lengths, so that little is padding and few shapes compile."""

    def __init__(self, demos: Demonstrations, inputs: Inputs) -> None:
        self._demos, self._inputs = demos, inputs
        self._spans = 4 ** np.ceil(np.log2(demos.lengths.clip(16)) / 2).astype(int)

    def draw(self, random: np.random.Generator, episodes: np.ndarray) -> np.ndarray:
        """Return a batch, in which each of ``episodes`` is as likely as any other."""
        span = self._spans[random.choice(episodes)]
        return random.choice(episodes[self._spans[episodes] == span], _batch_size(span))

    def cover(self, episodes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yield batches that hold each of ``episodes`` once, and their sizes before padding."""
        for span in np.unique(self._spans[episodes]):
            alike, size = episodes[self._spans[episodes] == span], _batch_size(span)
            for start in range(0, len(alike), size):
                yield np.resize(alike[start:], size), min(size, len(alike) - start)

    def steps(self, batch: np.ndarray) -> Steps:
        demos, lengths = self._demos, self._demos.lengths[batch]
        rows = demos.starts[batch] + np.arange(self._spans[batch[0]])[:, None].clip(0, lengths - 1)
        obs = preprocess(self._inputs, jax.tree.map(lambda x: x[rows], demos.next_obs), batch=2)
        return Steps(obs, demos.action[rows], lengths)
