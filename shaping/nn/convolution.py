"""A convolution that trains quickly on the CPU too."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

FEW_CHANNELS = 16


class Filters(nn.Module):
    """The kernel and the bias of a dense layer, for a caller that multiplies by them itself."""

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> tuple[jax.Array, jax.Array]:
        kernel = self.param("kernel", nn.initializers.he_uniform(), (inputs, outputs))
        return kernel, self.param("bias", nn.initializers.zeros, (outputs,))


class Convolution(nn.Module):
    """An unpadded convolution of ``[N, *positions, C]``."""

    channels: int
    size: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        patch = (self.size,) * (x.ndim - 2) + x.shape[-1:]
        kernel, bias = Filters(name="Dense_0")(math.prod(patch), self.channels)
        dtype = jnp.result_type(x, kernel)
        x, kernel = jnp.asarray(x, dtype), kernel.reshape(*patch, -1).astype(dtype)
        convolve = _by_products if jax.default_backend() == "cpu" else _by_xla
        return convolve(self.stride, x, kernel) + bias


def _by_xla(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    positions = "HWD"[: x.ndim - 2]
    axes = f"N{positions}C", f"{positions}IO", f"N{positions}C"
    strides = (stride,) * len(positions)
    return jax.lax.conv_general_dilated(x, kernel, strides, "VALID", dimension_numbers=axes)


def _by_products(stride: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Inside a ``scan`` on the CPU, XLA's own convolution trains ten times more slowly.

    A sum over shifted blocks is quickest, unless the blocks do not fit or have few channels.
    """
    size, channels = len(kernel), kernel.shape[-1]
    if size % stride or x.shape[-1] * stride**2 < FEW_CHANNELS:
        return _patches(x, size, stride) @ kernel.reshape(-1, channels)
    sides = [(side - size) // stride + 1 for side in x.shape[1:-1]]
    x, kernel = (_in_blocks(y, stride) for y in (x, jnp.moveaxis(kernel, -1, 0)))
    offsets = [*np.ndindex(kernel.shape[1:-1])]
    filters = kernel.reshape(channels, len(offsets), -1).T.reshape(x.shape[-1], -1)
    products = (x.reshape(-1, x.shape[-1]) @ filters).reshape(*x.shape[:-1], -1)

    def shifted(i: int) -> jax.Array:
        window = (slice(start, start + side) for start, side in zip(offsets[i], sides, strict=True))
        return products[:, *window, i * channels : (i + 1) * channels]

    return functools.reduce(jnp.add, map(shifted, range(len(offsets))))


def _patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    for axis in range(x.ndim - 2, 0, -1):
        span = x.shape[axis] - size + 1
        x = jnp.concatenate(
            [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)], axis=-1
        )
    return x


def _in_blocks(x: jax.Array, size: int) -> jax.Array:
    """Make each block of ``size`` positions a side into one position, with all their channels."""
    blocks = [side // size for side in x.shape[1:-1]]
    x = x[:, *(slice(count * size) for count in blocks)]
    x = x.reshape(len(x), *(n for count in blocks for n in (count, size)), x.shape[-1])
    x = x.transpose(0, *range(1, x.ndim - 1, 2), *range(2, x.ndim, 2), x.ndim - 1)
    return x.reshape(len(x), *blocks, math.prod(x.shape[1 + len(blocks) :]))
