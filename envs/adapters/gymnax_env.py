"""gymnax's environments, with true final observations, and truncation apart from termination."""

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import jax
from gymnasium import Space

from shaping.core.contract import static
from shaping.core.jax_env import JaxEnv
from shaping.utils.errors import ShapingError, choose, first_line, require_extra, unknown
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import checked

PREFIX = "gymnax/"


@dataclasses.dataclass(frozen=True, eq=False)  # parameters may hold arrays, which have no hash
class Loaded:
    env: Any
    params: Any
    observation_space: Space[Any]
    action_space: Space[Any]


class Gymnax(JaxEnv):
    """Calls ``step_env``, since gymnax's ``step`` resets at once. A state holds its observation."""

    loaded: Loaded = static()

    @property
    def env(self) -> Any:
        return self.loaded.env

    @property
    def params(self) -> Any:
        return self.loaded.params

    @property
    def observation_space(self) -> Space[Any]:
        return self.loaded.observation_space

    @property
    def action_space(self) -> Space[Any]:
        return self.loaded.action_space

    def reset(self, key: jax.Array) -> Tree:
        return self.env.reset_env(key, self.params)

    def step(self, key: jax.Array, state: Tree, action: Array) -> tuple[Tree, Array, Array, Array]:
        obs, inner, reward, terminated, _ = self.env.step_env(key, state[1], action, self.params)
        return (obs, inner), reward, terminated, self.env.is_truncated(inner, self.params)

    def observe(self, state: Tree) -> tuple[Tree, dict[str, Any]]:
        return state[0], {}


def canonical(name: str) -> str:
    require_extra("gymnax", "gymnax")
    import gymnax

    return choose("environment", name, [PREFIX + known for known in gymnax.registered_envs])


def load(name: str, kwargs: Mapping[str, Any]) -> Loaded:
    """Return an environment and its parameters. ``kwargs`` set those, or else its constructor's."""
    import gymnax
    from gymnax.environments.spaces import gymnax_space_to_gym_space

    settings = {
        "max_steps_in_episode" if key == "max_episode_steps" else key: value
        for key, value in kwargs.items()
    }
    with _making(name):
        env, params = gymnax.make(name)
    defaults, arguments = vars(params), inspect.signature(type(env)).parameters
    for key in settings.keys() - {*defaults, *arguments}:
        raise unknown(
            "setting", f"env.{key}", [f"env.{known}" for known in (*defaults, *arguments)]
        )
    changes = {key: settings.pop(key) for key in defaults if key in settings}
    for key, value in changes.items():
        if isinstance(defaults[key], int | float):
            changes[key] = checked(f"env.{key}", value, type(defaults[key]))
    with _making(name):
        env, params = gymnax.make(name, **settings)
        params = params.replace(**changes)
        spaces = env.observation_space(params), env.action_space(params)
        return Loaded(env, params, *map(gymnax_space_to_gym_space, spaces))


@contextlib.contextmanager
def _making(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a bad argument can fail anywhere in the constructor
        raise ShapingError(
            f"Cannot make {PREFIX}{name}. {first_line(error)}. Check its arguments."
        ) from error
