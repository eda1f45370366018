"""BabyAI in JAX, step for step equal to the ``minigrid`` package."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from gymnasium import Space, spaces
from minigrid.core.actions import Actions

from envs.minigrid_world import compiled, levels, scenes, verifier
from envs.minigrid_world.compiled import World
from envs.minigrid_world.verifier import BabyAILevel
from shaping.core.contract import static
from shaping.core.jax_env import JaxEnv
from shaping.utils.pytree import Array, Tree


class Attempt(NamedTuple):
    """The state of an episode.

    Attributes:
        index: That of its level.
        places: As in ``orders.Deed``.
        done: Which clauses of the instruction are.
    """

    world: World
    index: Array
    places: Array
    done: Array


class BabyAI(JaxEnv):
    """Episodes that start from a bank of ``errands``, and last ``step_limit`` steps at most."""

    errands: BabyAILevel
    step_limit: int
    missions: tuple[str, ...] = static()
    view_size: int = static()

    @classmethod
    def equal_to(cls, env: Any, bank: BabyAILevel) -> Self:
        level, missions = levels.numbered(bank.level)
        limit = (env.spec and env.spec.max_episode_steps) or int(bank.max_steps.max())
        return cls(bank._replace(level=level), limit, missions, env.unwrapped.agent_view_size)

    @property
    def observation_space(self) -> Space[Any]:
        return compiled.view_space(self.view_size)

    @property
    def action_space(self) -> Space[Any]:
        return spaces.Discrete(len(Actions))

    def reset(self, key: jax.Array) -> Attempt:
        return self.start(compiled.draw(key, len(self.errands.held)))

    def start(self, index: Array) -> Attempt:
        """Return the first state of one level of the bank."""
        errand = self._errand(index)
        world = compiled.first_state(errand.level, errand.held)
        return Attempt(world, jnp.int32(index), world.grid, jnp.zeros((2, 2), bool))

    def step(
        self, key: jax.Array, state: Attempt, action: Array
    ) -> tuple[Tree, Array, Array, Array]:
        errand, world = self._errand(state.index), compiled.move(state.world, action)[0]
        places = jnp.where(action == Actions.drop, world.grid, state.places)
        deed = verifier.StepEvent(
            action, state.world.held, world.held, *compiled.facing(world), places
        )
        done, failed = verifier.verify(errand.verbs, errand.strict, state.done, deed)
        world = world._replace(success=done.all() & ~failed)
        reward = compiled.reward(world, errand.max_steps)
        truncated = world.steps >= jnp.minimum(errand.max_steps, self.step_limit)
        return Attempt(world, state.index, places, done), reward, done.all() | failed, truncated

    def observe(self, state: Attempt) -> tuple[Tree, dict[str, Any]]:
        obs, info = compiled.observe(state.world, self.missions, self.view_size, False)
        caption = scenes.captioned(state.world.held, compiled.facing(state.world)[1])
        return obs, info | {"caption": caption}

    def _errand(self, index: Array) -> BabyAILevel:
        return jax.tree.map(lambda part: jnp.asarray(part)[index], self.errands)
