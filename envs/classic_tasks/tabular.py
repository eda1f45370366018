"""Two tasks that are tables, after Devidze's: a chain with a distractor, and four rooms."""

import functools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import static
from shaping.core.jax_env import JaxEnv
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, Size

# As in Gymnasium's toy-text tasks: the chance, the successor, the reward, and `terminated`.
Outcome = tuple[float, int, float, bool]


class Tabular(JaxEnv):
    """A task whose every action has equally many ``outcomes``."""

    max_episode_steps: Size = static()

    @property
    def sizes(self) -> tuple[int, int]:
        """How many states and actions there are."""
        raise NotImplementedError

    @property
    def first(self) -> int:
        raise NotImplementedError

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        raise NotImplementedError

    def facts(self, state: Array) -> dict[str, Any]:
        """Return the ``info``."""
        return {}

    @functools.cached_property
    def table(self) -> list[list[list[Outcome]]]:
        states, actions = map(range, self.sizes)
        return [[list(self.outcomes(s, a)) for a in actions] for s in states]

    @property
    def observation_space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(self.sizes[0])

    @property
    def action_space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(self.sizes[1])

    def reset(self, key: jax.Array) -> Tree:
        return self.first, 0

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        outcomes, steps = jnp.asarray(np.array(self.table))[state[0], action], state[1] + 1
        _, successor, reward, terminated = jax.random.choice(key, outcomes, p=outcomes[:, 0])
        return (successor.astype(int), steps), reward, terminated, steps >= self.max_episode_steps

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], self.facts(state[0])


class Chain(Tabular):
    """40 states lie left of the start, and 20 right. One move in twenty goes the other way.

    Going right in the last state gives 1 each time. Going left in the fifteenth on the left gives
    ``distractor``.
    """

    max_episode_steps: Size = static(40)
    distractor: Finite = static(0.01)

    sizes = 61, 2
    first = 40

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        reward = {(60, 1): 1.0, (25, 0): self.distractor}.get((state, action), 0.0)
        for chance, way in (0.95, 2 * action - 1), (0.05, 1 - 2 * action):
            yield chance, min(max(state + way, 0), 60), reward, False


class FourRooms(Tabular):
    """7 x 7 cells, with thin walls and four doors. One move in ten goes another way.

    Going right in the top right corner gives 10, and ends the episode.
    """

    max_episode_steps: Size = static(50)

    sizes = 49, 4
    first = 5 * 7 + 1

    def outcomes(self, state: int, action: int) -> Iterator[Outcome]:
        wins = (state, action) == (6, 1)
        for way, (dx, dy) in enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)]):
            y, x = divmod(state, 7)
            wall = ({x, x + dx} == {3, 4} and y not in (1, 5)) or (
                {y, y + dy} == {2, 3} and x not in (1, 5)
            )
            moves = not wall and not wins and 0 <= x + dx < 7 and 0 <= y + dy < 7
            yield (
                0.9 if way == action else 0.1 / 3,
                state + moves * (dx + 7 * dy),
                10.0 * wins,
                wins,
            )

    def facts(self, state: Array) -> dict[str, Any]:
        return {"grid_cell": jnp.stack([state % 7, state // 7])}
