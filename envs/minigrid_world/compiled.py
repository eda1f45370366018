"""MiniGrid's rules in JAX, step for step equal to the ``minigrid`` package."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces
from minigrid.core.actions import Actions
from minigrid.core.constants import DIR_TO_VEC

from envs.minigrid_world import cells, events, sight
from envs.minigrid_world.cells import colour, door_state, kind
from envs.minigrid_world.levels import Level, numbered
from shaping.core.contract import static
from shaping.core.features import Choice
from shaping.core.jax_env import JaxEnv
from shaping.core.words import LONGEST, MISSION
from shaping.utils.pytree import Array, Tree

_AHEAD = np.array(DIR_TO_VEC, np.int32)


class World(NamedTuple):
    """The state of an episode.

    Attributes:
        mission: The number of its text.
        held: The cell that the agent carries, or an empty one.
        event: The number of the last step's caption.
    """

    grid: Array
    position: Array
    direction: Array
    mission: Array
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
    missions: tuple[str, ...] = static()
    view_size: int = static()
    see_through_walls: bool = static()

    @classmethod
    def equal_to(cls, env: Any, bank: Level) -> Self:
        world = env.unwrapped
        limit = min(world.max_steps, (env.spec and env.spec.max_episode_steps) or world.max_steps)
        (levels, missions), sight = numbered(bank), (world.agent_view_size, world.see_through_walls)
        return cls(levels, world.max_steps, limit, missions, *sight)

    @property
    def observation_space(self) -> Space[Any]:
        return view_space(self.view_size)

    @property
    def action_space(self) -> Space[Any]:
        return spaces.Discrete(len(Actions))

    def reset(self, key: jax.Array) -> World:
        return self.start(draw(key, len(self.levels.grid)))

    def start(self, index: Array) -> World:
        """Return the first state of one level of the bank."""
        return first_state(Level(*(jnp.asarray(part)[index] for part in self.levels)), cells.EMPTY)

    def step(self, key: jax.Array, state: World, action: Array) -> tuple[Tree, Array, Array, Array]:
        state, front, moves = move(state, action)
        opens_target = cells.is_marked(front) & (kind(front) == cells.DOOR)
        opens_target &= door_state(front) == cells.OPEN
        success = moves & (kind(front) == cells.GOAL) | cells.is_marked(state.held) | opens_target
        terminated = success | moves & (kind(front) == cells.LAVA)
        state = state._replace(success=success)
        return state, reward(state, self.max_steps), terminated, state.steps >= self.step_limit

    def observe(self, state: World) -> tuple[Tree, dict[str, Any]]:
        return observe(state, self.missions, self.view_size, self.see_through_walls)


def view_space(size: int) -> spaces.Dict:
    image = spaces.Box(0, 255, (size, size, 3), np.uint8)
    return spaces.Dict(direction=spaces.Discrete(4), image=image, mission=spaces.Text(LONGEST))


def draw(key: jax.Array, levels: int) -> Array:
    # A split key's bits are random already, and drawing from it costs more than a step.
    return jax.random.key_data(key)[0] % levels


def first_state(level: Level, held: Array) -> World:
    return World(*level, jnp.int32(held), jnp.int32(0), jnp.int32(0), jnp.array(False))


def facing(state: World) -> tuple[Array, Array]:
    """Return the ``x`` and ``y`` ahead of the agent, and the cell there."""
    x, y = ahead = state.position + jnp.asarray(_AHEAD)[state.direction]
    return ahead, state.grid[y, x]


def move(state: World, action: Array) -> tuple[World, Array, Array]:
    """Return the next state, what the cell that lay ahead now is, and if the agent entered it."""
    ahead, front = facing(state)
    moves = (action == Actions.forward) & ~cells.is_opaque(front) & ~cells.is_portable(front)
    turn = (action == Actions.right).astype(int) - (action == Actions.left)
    changed, held = _handle(action, front, state.held)
    state = state._replace(
        grid=state.grid.at[ahead[1], ahead[0]].set(changed),
        position=jnp.where(moves, ahead, state.position),
        direction=(state.direction + turn) % 4,
        held=held,
        steps=state.steps + 1,
        event=events.event(action, front, changed),
    )
    return state, changed, moves


def reward(state: World, max_steps: Array) -> Array:
    return jnp.where(state.success, 1 - 0.9 * state.steps / max_steps, 0.0)


def observe(
    state: World, missions: tuple[str, ...], size: int, see_through_walls: bool
) -> tuple[Tree, dict[str, Any]]:
    view = _view(state, size)
    if not see_through_walls:
        view = jnp.where(sight.visible(cells.is_opaque(view)), view, cells.UNSEEN)
    info = {
        "caption": events.captioned(state.event),
        "count_key": (*state.position, state.held % cells.SYMBOLS),
        "grid_cell": tuple(state.position),
        "is_success": state.success,
    }
    obs = {"direction": state.direction, "image": cells.appearance(view)}
    return obs | {MISSION: Choice(state.mission, missions)}, info


def _view(state: World, size: int) -> Array:
    """Return the cells ``[across, ahead]``, with the agent in the middle of the last row."""
    height, width = state.grid.shape
    column, row = np.indices((size, size), np.int32)
    right, forward = column - size // 2, size - 1 - row
    dx, dy = jnp.asarray(_AHEAD)[state.direction]
    x = state.position[0] + forward * dx - right * dy
    y = state.position[1] + forward * dy + right * dx
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    view = state.grid.ravel().at[y * width + x].get(mode="clip")
    view = jnp.where(inside, view, cells.OUTSIDE)
    return jnp.where((right == 0) & (forward == 0), state.held, view)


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
