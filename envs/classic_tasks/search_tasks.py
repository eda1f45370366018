"""A maze and an arm for diversity search, after those of Paolo et al. (2021), with our own walls.

Both lie in a unit square. An observation begins with the place of the point, or of the arm's tip.
"""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import static
from shaping.core.features import traceable
from shaping.core.jax_env import JaxEnv
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import NonNegative, Size

RADIUS = 0.05  # of a reward area
# A wall is its lower left corner and its upper right one.
MAZE_WALLS = np.array(
    [
        [(0.0, 0.28), (0.7, 0.32)],
        [(0.4, 0.12), (0.44, 0.28)],
        [(0.3, 0.6), (1.0, 0.64)],
        [(0.3, 0.64), (0.34, 0.85)],
    ]
)
START, GOAL, STRIDE, JITTER = (0.1, 0.15), (0.85, 0.78), 0.025, 0.02
ARM_WALLS = np.array([[(0.0, 0.68), (0.4, 0.74)], [(0.66, 0.64), (1.0, 0.7)]])
AREAS = np.array([(0.25, 0.25), (0.85, 0.85), (0.25, 0.9)])
JOINTS, TURN, MOVES = 20, 0.02, 100
CURLED = np.r_[-np.pi / 2, np.full(JOINTS - 1, 0.4)]  # the first angles
SIDE = 32  # of a picture, in pixels
_PIXELS = (np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)[::-1]), axis=-1) + 0.5) / SIDE


def _blocked(places: Array, walls: np.ndarray) -> Array:
    """Whether each of ``[..., 2]`` is in a wall, or outside the square."""
    inside = (walls[:, 0] <= places[..., None, :]) & (places[..., None, :] <= walls[:, 1])
    return inside.all(axis=-1).any(axis=-1) | (abs(places - 0.5) > 0.5).any(axis=-1)


class DeceptiveMaze(JaxEnv):
    """A point gets 1 at the goal, and nothing before. Heading for the goal leads to dead ends."""

    max_episode_steps: Size = static(200)

    @property
    def observation_space(self) -> gym.Space[Any]:
        return gym.spaces.Box(0, 1, (2,))

    @property
    def action_space(self) -> gym.Space[Any]:
        return gym.spaces.Box(-1, 1, (2,))

    def reset(self, key: jax.Array) -> Tree:
        return jnp.array(START) + jax.random.uniform(key, (2,), float, -JITTER, JITTER), 0

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        place, steps = state[0], state[1] + 1
        for move in jnp.diag(STRIDE * jnp.clip(action, -1, 1)):  # one axis at a time, to slide
            place = jnp.where(_blocked(place + move, MAZE_WALLS), place, place + move)
        arrived = self.observe((place, steps))[1]["is_success"]
        return (place, steps), arrived, arrived, steps >= self.max_episode_steps

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {"is_success": jnp.linalg.norm(state[0] - jnp.array(GOAL)) < RADIUS}


class Arm(JaxEnv):
    """A chain of 20 links. It is paid up to 1 if its tip ends near the middle of a reward area.

    It ends after 100 moves, or unpaid when it hits a wall. It may cross itself. It observes its
    tip, the share of its moves that it has made, and its angles.

    Attributes:
        effort: The cost of a move with every joint at full speed.
        walls: Whether there is anything to hit.
    """

    effort: NonNegative = 0.0
    walls: bool = static(True)
    max_episode_steps: Size = static(MOVES)

    @property
    def observation_space(self) -> gym.Space[Any]:
        reach = 0.5 if self.walls else 1
        middle, span = np.r_[0.5, 0.5, 0.5, CURLED], np.r_[reach, reach, 0.5, [2] * JOINTS]
        return gym.spaces.Box(np.float32(middle - span), np.float32(middle + span))

    @property
    def action_space(self) -> gym.Space[Any]:
        return gym.spaces.Box(-1, 1, (JOINTS,))

    def reset(self, key: jax.Array) -> Tree:
        return jnp.asarray(CURLED), _joints(jnp.asarray(CURLED))[-1], 0, False

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        speeds, moves = jnp.clip(action, -1, 1), state[2] + 1
        joints = _joints(angles := state[0] + TURN * speeds)
        hit = self.walls & _blocked(joints, ARM_WALLS).any()
        tip = jnp.where(hit, state[1], joints[-1])
        pay = jnp.where((moves == MOVES) & ~hit, _pay(tip), 0)
        reward, ended = pay - self.effort * (speeds**2).mean(), hit | (moves == MOVES)
        return (angles, tip, moves, pay > 0), reward, ended, moves >= self.max_episode_steps

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        angles, tip, moves, paid = state
        return jnp.r_[tip, moves / MOVES, angles], {"is_success": paid}


def _joints(angles: Array) -> Array:
    """Return where each link ends, ``[JOINTS, 2]``."""
    xp, sums = angles.__array_namespace__(), np.tril(np.ones((JOINTS, JOINTS), np.float32))
    return 0.5 + sums @ xp.stack([xp.cos(sums @ angles), xp.sin(sums @ angles)], axis=1) / JOINTS


def _pay(tip: jax.Array) -> jax.Array:
    return jnp.maximum(1 - jnp.linalg.norm(tip - AREAS, axis=1).min() / RADIUS, 0)


@traceable
def place(obs: Array) -> Array:
    return obs[:2]


def _picture(walls: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Draw grey walls and white blobs, from above."""
    nearest = ((_PIXELS[:, :, None] - points) ** 2).sum(axis=-1).min(axis=-1)
    return np.maximum(walls, np.exp(-nearest / 0.08**2)).astype(np.float32)


_MAZE, _ARM = (0.3 * _blocked(_PIXELS, walls) for walls in (MAZE_WALLS, ARM_WALLS))


def maze_picture(obs: np.ndarray) -> np.ndarray:
    return _picture(_MAZE, obs[None])


def arm_picture(obs: np.ndarray) -> np.ndarray:
    return _picture(_ARM, _joints(obs[3:])[1::2])


DEFAULTS = {
    "DeceptiveMaze-v0": {"descriptor": place, "view": maze_picture},
    "Arm-v0": {"descriptor": place, "view": arm_picture},
}
