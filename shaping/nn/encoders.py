"""Networks that turn any observation into one vector, chosen from its space."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from shaping.nn.convolution import Convolution
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import leaves

MIN_SIDE, MIN_FLOAT_SIDE = 8, 32  # of an image. A small grid of floats is often a table.
EMBEDDING = 16
CACHED = 2**18  # pixels, whose convolutions still fit a processor's cache
WIDEST = 2**13  # the features of one array of symbols or integers, before it is made compact
LONGEST = 32  # of a symbol's vector
FOLDED = 1021  # a prime, so that the entries of a sum lie in different columns of a grid


class EmbeddedGrid(spaces.MultiDiscrete):
    """A grid of symbols from one large alphabet. Networks learn a vector for each symbol."""


def numbered(prefix: str) -> Iterator[str]:
    """Yield names for submodules. Flax's default would store weights under their class's name."""
    return (f"{prefix}_{i}" for i in itertools.count())


def is_image(space: Space[Any]) -> bool:
    """Whether ``space`` is one image of bytes up to 255, in two or three dimensions."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) in (2, 3)
        and bool(np.all(space.high == 255))
        and sorted(space.shape)[-2] >= MIN_SIDE
    )


def holds_pixels(space: Space[Any]) -> bool:
    """Whether ``space`` is an image or a stack of frames, of bytes or of floats from 0 to 1."""
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return False
    if space.low.dtype.kind == "f":
        in_range, smallest = bool(np.all((space.low == 0) & (space.high == 1))), MIN_FLOAT_SIDE
    else:
        in_range, smallest = space.dtype == np.uint8 and bool(np.all(space.high == 255)), MIN_SIDE
    rows = axis_of_rows(space.shape)
    return is_image(space) or (in_range and min(space.shape[rows : rows + 2]) >= smallest)


def axis_of_rows(shape: tuple[int, ...]) -> int:
    """Rows and columns are the longest adjacent axes. Colour frames are stacked on axis 0."""
    first = len(shape) > 3 and shape[-2] >= MIN_SIDE
    return max(range(first, len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))


def symbol_ranges(space: Space[Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """If ``space`` holds symbols, return the first value of each, and how many values it has."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start]), np.array([space.n])
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel().astype(int), space.nvec.ravel().astype(int)
    return None


def at_once(images: int, pixels: int) -> int:
    """Return how many images to convolve together: on the CPU, a divisor that stays in cache."""
    most = max(CACHED // pixels, 1) if pixels and jax.default_backend() == "cpu" else images
    return max(n for n in range(1, min(most, images) + 1) if images % n == 0)


class ImageEncoder(nn.Module):
    """Maps pixels ``[N, H, W]``, ``[N, H, W, C]`` or ``[N, C, H, W]`` to ``[N, features]``."""

    channels_last: bool = False

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        x = pixels[..., None] if pixels.ndim == 3 else pixels
        if x.shape[1] < x.shape[3] and not self.channels_last:  # channels are the shortest axis
            x = jnp.moveaxis(x, 1, 3)
        x = x / 255.0 if x.dtype == np.uint8 else x  # floats are already scaled
        # Large images get the network of Mnih et al. (2015), whose kernels do not fit small ones.
        large = min(x.shape[1:3]) >= 36
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1), (32, 3, 2)]

        def convolve(_: nn.Module, carry: None, x: jax.Array) -> tuple[None, jax.Array]:
            for i, (channels, size, stride) in enumerate(layers):
                x = nn.relu(Convolution(channels, size, stride, name=f"Convolution_{i}")(x))
            return carry, x.reshape(len(x), -1)

        if (few := at_once(len(x), x[0].size)) == len(x):
            return convolve(self, None, x)[1]
        # Images that stay in the cache train twice as fast, even though they are convolved again.
        again = nn.remat(convolve, prevent_cse=False)
        in_turn = nn.scan(again, variable_broadcast="params", split_rngs={"params": False})
        return in_turn(self, None, x.reshape(-1, few, *x.shape[1:]))[1].reshape(len(x), -1)


class FramesEncoder(nn.Module):
    """Maps any pixels to ``[N, features]``, with every colour of every frame as a channel."""

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        rows = 1 + axis_of_rows(pixels.shape[1:])
        x = jnp.moveaxis(pixels, (rows, rows + 1), (1, 2))
        return ImageEncoder(channels_last=True, name="ImageEncoder_0")(x.reshape(*x.shape[:3], -1))


def is_large(space: Space[Any]) -> bool:
    """Whether ``space`` holds symbols or integers, and too many for a dense layer to read."""
    if ranges := symbol_ranges(space):
        return bool(ranges[1].sum(dtype=float) > WIDEST)
    is_integer = np.issubdtype(space.dtype, np.integer)
    return is_integer and math.prod(space.shape or ()) > WIDEST and not holds_pixels(space)


class CompactEncoder(nn.Module):
    """Maps the entries ``[N, K]`` of a space that ``is_large`` to few features.

    A symbol gets a vector, which in a huge alphabet is the sum of one for each of its digits.
    Integers, such as the bytes of a text, are folded, and so are the vectors of very many symbols.
    """

    space: Space[Any]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if ranges := symbol_ranges(self.space):
            size, symbols = int(ranges[1].max()), from_start(x, ranges[0]).astype(jnp.uint32)
            width = np.clip(WIDEST // x.shape[1], 4, LONGEST).item()
            places = [WIDEST**i for i in range(3) if WIDEST**i < size]
            vectors = (
                nn.Embed(min(-(-size // place), WIDEST), width)(symbols // place % WIDEST)
                for place in places
            )
            x = jnp.asarray(sum(vectors))
            return (fold(x) if x.shape[1] > WIDEST else x).reshape(len(x), -1)
        unit = 64 if x.dtype.itemsize == 1 else 1  # bytes are not standardised
        return self.param("scale", nn.initializers.ones, (FOLDED,)) * fold(x) / unit


def fold(x: jax.Array) -> jax.Array:
    """Shorten axis 1 by sums with alternating signs, like hashing (Weinberger et al., 2009)."""
    rows, rest = -(-x.shape[1] // FOLDED), x.shape[2:]
    x = jnp.pad(x, [(0, 0), (0, rows * FOLDED - x.shape[1]), *[(0, 0)] * len(rest)])
    x = x.reshape(len(x), rows, FOLDED, *rest).astype(jnp.float32)
    return jnp.einsum("r,nr...->n...", (-1.0) ** np.arange(rows), x) / math.sqrt(rows)


class Encoder(nn.Module):
    """Maps observations ``[N, ...]`` to ``[N, features]``.

    Pixels are convolved, if ``convolve``. Symbols (Discrete, and MultiDiscrete of any shape, such
    as a grid) become one-hot vectors, unless they are an ``EmbeddedGrid``. Other arrays are
    flattened. What would be too long is made compact. The parts are joined.
    """

    space: Space[Any]
    convolve: bool = True

    @nn.compact
    def __call__(self, obs: Tree) -> jax.Array:
        images, frames, compact = map(numbered, ("ImageEncoder", "FramesEncoder", "CompactEncoder"))

        def has(module: str) -> bool:
            """The weights of format 1 lack some modules, and read those arrays as they are."""
            return self.is_initializing() or self.has_variable("params", f"{module}_0")

        compacts = any(map(is_large, jax.tree.leaves(leaves(self.space)))) and has("CompactEncoder")

        def encode(space: Space[Any], x: jax.Array) -> jax.Array:
            # Beside a large array of symbols, a flat grid of bytes holds characters.
            convolve = self.convolve and not (compacts and x.ndim == 3 and x.size < len(x) * WIDEST)
            if convolve and is_image(space):
                return ImageEncoder(name=next(images))(x)
            if convolve and holds_pixels(space) and has("FramesEncoder"):
                return FramesEncoder(name=next(frames))(x)
            x = x.reshape(len(x), -1)
            if isinstance(space, EmbeddedGrid):
                return nn.Embed(int(space.nvec.max()), EMBEDDING)(x).reshape(len(x), -1)
            if compacts and is_large(space):
                return CompactEncoder(space, name=next(compact))(x)
            if ranges := symbol_ranges(space):
                return one_hot(from_start(x, ranges[0]), ranges[1])
            return x.astype(jnp.float32)

        parts = jax.tree.map(encode, leaves(self.space), obs)
        return jnp.concatenate(jax.tree.leaves(parts), axis=1)


def from_start(symbols: Array, starts: np.ndarray) -> jax.Array:
    """Count symbols from 0. Both operands overflow alike at 32 bits, so any start is exact."""
    return jnp.asarray(symbols).astype(jnp.int32) - starts.astype(np.int32)


def one_hot(symbols: jax.Array, sizes: np.ndarray) -> jax.Array:
    """Encode ``[N, K]`` symbols, whose column ``k`` has ``sizes[k]`` values."""
    if np.all(sizes == sizes[0]):
        return jax.nn.one_hot(symbols, int(sizes[0])).reshape(len(symbols), -1)
    groups = [one_hot(symbols[:, sizes == n], sizes[sizes == n]) for n in np.unique(sizes)]
    return jnp.concatenate(groups, axis=1)
