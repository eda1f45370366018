"""A ``JaxEnv`` as people write it, checked once and given the fixed types that a ``scan`` needs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp

from shaping.core.contract import static
from shaping.core.features import Choice
from shaping.core.jax_env import JaxEnv
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import default_encoding, is_text, leaves, zeros


def checked(env: JaxEnv) -> JaxEnv:
    """Trace ``env`` once, and refuse it with the method at fault if that fails."""
    if isinstance(env, _Checked):
        return env
    key = jax.eval_shape(jax.random.key, 0)
    with _blaming(env, "observation_space and action_space", "Define both, as Gymnasium spaces"):
        _, action = zeros(default_encoding(env.observation_space).space), zeros(env.action_space)
    with _blaming(env, "reset", "Return the state, as a pytree of arrays"):
        state = jax.eval_shape(type(env).reset, env, key)
    with _blaming(env, "step", "Return a state like reset's, a reward, terminated and truncated"):
        stepped, _, _, _ = jax.eval_shape(type(env).step, env, key, state, action)
        # A step may widen what `reset` gave, as when a speed starts at the integer 0.
        types = jax.tree.leaves(jax.tree.map(_common_type, state, stepped))
        result = _Checked(env, tuple(types))
        state = jax.eval_shape(_Checked.reset, result, key)
        jax.eval_shape(_Checked.step, result, key, state, action)
    with _blaming(env, "observe", "Return an observation that fits its space, and an info dict"):
        jax.eval_shape(_Checked.observe, result, state)
    return result


class _Checked(JaxEnv):
    """Its states hold plain arrays, with a random key as its bits, and so can be saved."""

    env: JaxEnv
    types: tuple[Any, ...] = static()

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self.env.observation_space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self.env.action_space

    def reset(self, key: jax.Array) -> Tree:
        return self._convert(_stored, self.env.reset(key))

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        state, *outcome = self.env.step(key, self._convert(_live, state), action)
        reward, terminated, truncated = (jnp.reshape(part, ()) for part in outcome)
        state = self._convert(_stored, state)
        return state, reward.astype(jnp.float32), terminated.astype(bool), truncated.astype(bool)

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        obs, info = self.env.observe(self._convert(_live, state))
        return jax.tree.map(_fitted, leaves(self.observation_space), obs), dict(info.items())

    def _convert(self, convert: Any, state: Tree) -> Tree:
        parts, layout = jax.tree.flatten(state)
        return jax.tree.unflatten(layout, map(convert, parts, self.types))


def _common_type(first: Any, later: Any) -> Any:
    if first.shape != later.shape:
        raise ValueError(f"a part of the state changes shape from {first.shape} to {later.shape}")
    return first.dtype if _is_key(first.dtype) else jnp.promote_types(first.dtype, later.dtype)


def _is_key(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def _stored(part: Array, dtype: Any) -> Array:
    return jax.random.key_data(part) if _is_key(dtype) else jnp.asarray(part, dtype)


def _live(part: Array, dtype: Any) -> Array:
    return jax.random.wrap_key_data(part) if _is_key(dtype) else part


def _fitted(space: Any, part: Array) -> Array:
    if is_text(space):
        if not isinstance(part, Choice):
            raise TypeError("text must be a shaping.Choice")
        return part
    return jnp.asarray(part, jax.dtypes.canonicalize_dtype(space.dtype)).reshape(space.shape)


@contextlib.contextmanager
def _blaming(env: JaxEnv, what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # this runs the user's code
        if isinstance(error, TypeError | IndexError):  # as JAX raises for a traced value
            remedy += ". Write jnp.where for `if`, and declare sizes with shaping.static"
        name = type(env).__name__
        raise ShapingError(f"{name}'s {what} failed. {first_line(error)}. {remedy}.") from error
