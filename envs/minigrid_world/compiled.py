"""MiniGrid's rules in JAX, step for step equal to the ``minigrid`` package."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC

from envs.minigrid_world import cells, events, sight
from envs.minigrid_world.cells import colour, door_state, kind
from envs.minigrid_world.levels import Level
from shaping.contract import Array, Tree, static
from shaping.jax_env import JaxEnv

_AHEAD = np.array(DIR_TO_VEC, np.int32)


class World(NamedTuple):
    """The state of an episode.

    Attributes:
        held: The cell that the agent carries, or an empty one.
        event: The number of the last step's caption.
    """

    grid: Array
    position: Array
    direction: Array
    held: Array
    steps: Array
    event: Array
    success: Array


class MiniGrid(JaxEnv):
    """Episodes that start from a bank of ``levels``.

    One is won by reaching a goal, picking up the target, or opening it if it is a door.

    Attributes:
        max_steps: The task's own limit, against which the reward falls.
        step_limit: Where episodes are truncated, which may be sooner.
    """

    levels: Level
    max_steps: int
    step_limit: int
    view_size: int = static()
    see_through_walls: bool = static()

    @property
    def observation_space(self) -> Space[Any]:
        image = spaces.Box(0, 255, (self.view_size, self.view_size, 3), np.uint8)
        return spaces.Dict(direction=spaces.Discrete(4), image=image)

    @property
    def action_space(self) -> Space[Any]:
        return spaces.Discrete(len(Actions))

    def reset(self, key: jax.Array) -> World:
        # A split key's bits are random already, and drawing from it costs more than a step.
        return self.start(jax.random.key_data(key)[0] % len(self.levels.grid))

    def start(self, index: Array) -> World:
        """Return the first state of one level of the bank."""
        grid, position, direction = (jnp.asarray(part)[index] for part in self.levels)
        held, zero = jnp.int32(cells.EMPTY), jnp.int32(0)
        return World(grid, position, direction, held, zero, zero, jnp.array(False))

    def step(self, key: jax.Array, state: World, action: Array) -> tuple[Tree, Array, Array, Array]:
        x, y = ahead = state.position + jnp.asarray(_AHEAD)[state.direction]
        front = state.grid[y, x]
        moves = (action == Actions.forward) & ~cells.is_opaque(front) & ~cells.is_portable(front)
        turn = (action == Actions.right).astype(int) - (action == Actions.left)
        changed, held = _handle(action, front, state.held)

        opens_target = cells.is_target(changed) & (kind(changed) == cells.DOOR)
        opens_target &= door_state(changed) == cells.OPEN
        success = moves & (kind(front) == cells.GOAL) | cells.is_target(held) | opens_target
        steps = state.steps + 1
        state = World(
            grid=state.grid.at[y, x].set(changed),
            position=jnp.where(moves, ahead, state.position),
            direction=(state.direction + turn) % 4,
            held=held,
            steps=steps,
            event=events.event(action, front, changed),
            success=success,
        )
        reward = jnp.where(success, 1 - 0.9 * steps / self.max_steps, 0.0)
        terminated = success | moves & (kind(front) == cells.LAVA)
        return state, reward, terminated, steps >= self.step_limit

    def observe(self, state: World) -> tuple[Tree, dict[str, Any]]:
        image = cells.appearance(self._view(state))
        info = {
            "caption": events.captioned(state.event),
            "count_key": (*state.position, state.held % cells.SYMBOLS),
            "grid_cell": tuple(state.position),
            "is_success": state.success,
        }
        return {"direction": state.direction, "image": image}, info

    def _view(self, state: World) -> Array:
        """Return the cells ``[across, ahead]``, with the agent in the middle of the last row."""
        size, (height, width) = self.view_size, state.grid.shape
        column, row = np.indices((size, size), np.int32)
        right, forward = column - size // 2, size - 1 - row
        dx, dy = jnp.asarray(_AHEAD)[state.direction]
        x = state.position[0] + forward * dx - right * dy
        y = state.position[1] + forward * dy + right * dx
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        view = state.grid.ravel().at[y * width + x].get(mode="clip")
        view = jnp.where(inside, view, cells.OUTSIDE)
        view = jnp.where((right == 0) & (forward == 0), state.held, view)
        if self.see_through_walls:
            return view
        return jnp.where(sight.visible(cells.is_opaque(view)), view, cells.UNSEEN)


def _handle(action: Array, front: Array, held: Array) -> tuple[Array, Array]:
    """Return the cell ahead and the held one, after picking up, dropping or toggling."""
    picks = (action == Actions.pickup) & cells.is_portable(front) & (held == cells.EMPTY)
    drops = (action == Actions.drop) & (front == cells.EMPTY)
    has_key = (kind(held) == cells.KEY) & (colour(held) == colour(front))
    swings = (kind(front) == cells.DOOR) & ((door_state(front) != cells.LOCKED) | has_key)
    swung = jnp.where(door_state(front) == cells.OPEN, cells.CLOSED, cells.OPEN)
    toggled = jnp.where(swings, cells.with_door_state(front, swung), front)
    toggled = jnp.where(kind(front) == cells.BOX, cells.contents(front), toggled)
    front = jnp.where(action == Actions.toggle, toggled, front)
    return jnp.where(picks | drops, held, front), jnp.where(picks | drops, front, held)
