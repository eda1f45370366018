"""Environments that run inside compiled code."""

from typing import Any

import gymnasium as gym
import jax

from shaping.utils.pytree import Array, PyTreeDataclass, Tree


class JaxEnv(PyTreeDataclass):
    """One environment, as pure functions of its state. The trainer batches and resets it.

    Its fields are inputs of the compiled program, unless they are declared with ``static``.
    """

    @property
    def observation_space(self) -> gym.Space[Any]:
        raise NotImplementedError

    @property
    def action_space(self) -> gym.Space[Any]:
        raise NotImplementedError

    def reset(self, key: jax.Array) -> Tree:
        """Return the first state of an episode."""
        raise NotImplementedError

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        """Return the true next state, the reward, ``terminated`` and ``truncated``."""
        raise NotImplementedError

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        """Return the observation and the ``info``, of arrays, with a ``Choice`` for any text."""
        raise NotImplementedError
