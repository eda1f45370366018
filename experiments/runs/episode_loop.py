"""The loop that plays one episode of one environment, for everything outside training."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.interface import Policy
from shaping.runtime.observations import step_on_a_copy

HELD = 5  # steps for which random play keeps an action, on average


class TimeStep(NamedTuple):
    """An action and its result. Step ``t == 0`` is the reset, which has no action."""

    t: int
    obs: Any
    info: dict[str, Any]
    action: Any = None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    episode_return: float = 0.0

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated


def episode_steps(
    env: gym.Env[Any, Any], policy: Policy | Callable[[TimeStep], Any] | None, seed: int | None
) -> Iterator[TimeStep]:
    """Reset ``env`` and yield that step, then each further one until the episode ends.

    ``policy`` is a trained policy, which is reset with the same seed, or None for random actions,
    or a function from the latest step to the next action. A function returns None to give up.
    """
    if policy and not callable(policy):
        policy.reset(seed)
    step = TimeStep(0, *env.reset(seed=seed))
    yield step
    while not step.done:
        action = policy(step) if callable(policy) else act(policy, env, step.obs)
        if action is None:
            return
        obs, reward, terminated, truncated, info = step_on_a_copy(env, action)
        total = step.episode_return + reward
        step = TimeStep(step.t + 1, obs, info, action, reward, terminated, truncated, total)
        yield step


def random_play(env: gym.Env[Any, Any], random: np.random.Generator) -> Callable[[TimeStep], Any]:
    """Return a policy that keeps each random action for a while, so that it gets somewhere."""

    def choose(step: TimeStep) -> Any:
        return step.action if step.t and random.random() > 1 / HELD else env.action_space.sample()

    return choose


def act(policy: Policy | None, env: gym.Env[Any, Any], obs: Any) -> Any:
    """Return the policy's action, or a random one if there is no policy."""
    if not policy:
        return env.action_space.sample()
    return policy.act(obs, env.get_wrapper_attr("action_masks")() if policy.takes_masks else None)
