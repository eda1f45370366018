"""The grid world of Gupta et al. (2023): a unit square, with a goal in the far corner."""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Transition, static
from shaping.core.features import traceable
from shaping.core.jax_env import JaxEnv
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import NamedOptions, Size

SUB_STEP, SUB_STEPS, SLIP = 0.045, 4, 0.1
START, GOAL, CENTRE = 0.125, (0.75, 0.99), (0.4, 0.6)
_MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.float32)


class GridWorld(JaxEnv):
    """Each step costs 0.1, and the goal gives 100. One action in ten is replaced at random."""

    max_episode_steps: Size = static(50)

    @property
    def observation_space(self) -> gym.Space[Any]:
        return gym.spaces.Box(0, 1, (2,))

    @property
    def action_space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(len(_MOVES))

    def reset(self, key: jax.Array) -> Tree:
        return jnp.full(2, START), 0

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        lot = jax.random.uniform(key) / SLIP
        action = jnp.where(lot < 1, (lot * len(_MOVES)).astype(int), action)
        place = jnp.clip(state[0] + SUB_STEPS * SUB_STEP * jnp.asarray(_MOVES)[action], 0, GOAL[1])
        arrived, steps = _inside(place, GOAL), state[1] + 1
        return (place, steps), 100 * arrived - 0.1, arrived, steps >= self.max_episode_steps

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {"is_success": _inside(state[0], GOAL)}


def _inside(places: Array, square: tuple[float, float]) -> Array:
    return ((square[0] <= places) & (places <= square[1] + 1e-6)).all(axis=-1)


@traceable
def nearness(places: Array) -> Array:
    """Minus the squared distance to the goal's middle."""
    return -((places - sum(GOAL) / 2) ** 2).sum(axis=-1)


@traceable
def centrality(places: Array) -> Array:
    """50 in the middle of the square."""
    return 50.0 * _inside(places, CENTRE)


def _path(step: Transition) -> Array:
    """Where each of a move's sub-steps ends."""
    reach = SUB_STEP * np.arange(1, SUB_STEPS + 1)[:, None]
    return step.obs + (step.next_obs - step.obs).clip(-reach, reach)


@traceable
def along_nearness(step: Transition) -> Array:
    return nearness(_path(step)).sum()


@traceable
def along_centrality(step: Transition) -> Array:
    return centrality(_path(step)).sum()


@traceable
def nearness_potential(place: Array) -> Array:
    return 50 * nearness(place)


SHAPER_DEFAULTS = {
    "aux": NamedOptions(good=along_nearness, misaligned=along_centrality),
    "phi": NamedOptions(good=nearness_potential, misaligned=centrality),
}
