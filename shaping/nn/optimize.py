"""The one gradient step that trains the networks of the methods."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from shaping.utils.pytree import Tree

Loss = Callable[[Tree, Tree], jax.Array]  # of the parameters and a batch


def gradient_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    carry: Tree,
    batch: Tree,
    in_pieces: bool = False,
) -> tuple[Tree, jax.Array]:
    """Update ``carry``, the parameters and the optimiser's state. Return it and the loss.

    A batch ``in_pieces`` has them on its first axis, and their losses are averaged.
    """
    params, state = carry
    evaluate = functools.partial(jax.value_and_grad(loss), params)

    def add(mean: Tree, piece: Tree) -> tuple[Tree, None]:
        return optax.tree.add_scale(mean, 1 / len(jax.tree.leaves(batch)[0]), evaluate(piece)), None

    if in_pieces:
        (value, gradients), _ = jax.lax.scan(add, optax.tree.zeros_like((0.0, params)), batch)
    else:
        value, gradients = evaluate(batch)
    updates, state = optimizer.update(gradients, state, params)
    return (optax.apply_updates(params, updates), state), value


def minimize(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    carry: Tree,
    batches: Tree,
    has_data: Callable[[Tree], jax.Array] | None = None,
    in_pieces: bool = False,
) -> tuple[Tree, jax.Array]:
    """Take a ``gradient_step`` for each row of ``batches``, unless ``has_data`` is false for it."""

    def step(before: Tree, batch: Tree) -> tuple[Tree, jax.Array]:
        after, value = gradient_step(loss, optimizer, before, batch, in_pieces)
        # Even with a zero gradient, Adam's momentum would move the weights.
        return optax.tree.where(has_data(batch), after, before) if has_data else after, value

    return jax.lax.scan(step, carry, batches)


def as_batch(rollout: Tree) -> Tree:
    """Flatten ``[T, B, ...]`` to ``[T * B, ...]``."""
    return jax.tree.map(lambda x: jax.lax.collapse(jnp.asarray(x), 0, 2), rollout)
