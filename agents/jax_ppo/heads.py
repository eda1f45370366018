"""The critic's value heads.

The first head learns the task reward plus every stream without its own head. The streams' own
heads follow, and the ``task_critic`` comes last.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np

from agents.jax_ppo.settings import PPOSettings
from shaping.core.contract import Shaper, Streams
from shaping.core.traits import Head
from shaping.utils.errors import ShapingError, unknown
from shaping.utils.pytree import Array


def with_heads(settings: PPOSettings, shaper: Shaper) -> PPOSettings:
    """Add the heads that ``shaper`` asks for, where the user has not said otherwise."""
    traits, heads = shaper.traits(), dict(settings.heads)
    for name in sorted(heads.keys() - traits.streams.keys()):
        raise unknown("reward stream in agent.heads:", name, traits.streams)
    for name, stream in traits.streams.items():
        default = stream.head or (Head() if "critic" in traits.needs else None)
        if head := heads.get(name, default):
            heads[name] = _completed(head, default or Head(), Head(settings.gamma, True))
        elif "critic" in traits.needs:
            raise ShapingError(
                f"This method needs a head for the task alone. Leave out agent.heads.{name}."
            )
    task_critic = settings.task_critic or "gradients" in traits.needs
    return dataclasses.replace(settings, heads=heads, task_critic=task_critic)


def _completed(*choices: Head) -> Head:
    """Take each setting from the first choice that states it."""
    settings = zip(*map(dataclasses.astuple, choices), strict=True)
    return Head(*(next(x for x in stated if x is not None) for stated in settings))


def check_guarantees(settings: PPOSettings, bound: Shaper) -> None:
    """Refuse a head that would discount a policy-invariant stream differently from the task."""
    for name, head in own_heads(settings).items():
        if bound.traits().streams[name].policy_invariant and head != Head(settings.gamma, True):
            raise ShapingError(
                f"{name} keeps the optimal policy only with episodic returns at agent.gamma. "
                f"Leave out agent.heads.{name}."
            )


def own_heads(settings: PPOSettings) -> dict[str, Head]:
    return {name: head for name, head in sorted(settings.heads.items()) if head}


def discounts(settings: PPOSettings, gamma: float | None = None) -> Array:
    """A ``gamma`` takes the place of the task's, in every head that is like the task's."""
    heads = _all(settings)
    own = [head.gamma if gamma is None or head != heads[0] else gamma for head in heads]
    return jnp.array(own, np.float32)


def episodic(settings: PPOSettings) -> np.ndarray:
    return np.array([head.episodic for head in _all(settings)])


def _all(settings: PPOSettings) -> list[Head]:
    task = Head(settings.gamma, True)
    return [task, *own_heads(settings).values(), *[task] * settings.task_critic]


def policy_sum(settings: PPOSettings, values: Array) -> Array:
    """Sum ``[..., heads]`` over the heads that the policy maximises."""
    return values[..., : 1 + len(own_heads(settings))].sum(axis=-1)


def non_episodic(settings: PPOSettings) -> list[str]:
    return [name for name, head in own_heads(settings).items() if not head.episodic]


def by_name(settings: PPOSettings, values: Array) -> Streams:
    return {name: values[..., i] for i, name in enumerate(["task", *own_heads(settings)])}


def rewards(settings: PPOSettings, streams: Streams, unweighted: Array) -> Array:
    """Return each head's reward, ``[T, B, heads]``. The task critic gets the ``unweighted`` one."""
    own = own_heads(settings)
    rest = sum(reward for name, reward in streams.items() if name not in own)
    alone = [unweighted] * settings.task_critic
    return jnp.stack([rest, *(streams[name] for name in own), *alone], axis=-1)


def next_values(settings: PPOSettings, truncated: Array, final: Array, following: Array) -> Array:
    """At a truncation, an episodic head bootstraps from the episode's ``final`` observation."""
    return jnp.where(truncated[..., None] & episodic(settings), final, following)
