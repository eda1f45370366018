"""Rewards that an agent learns to exploit, each with the kind of flaw that some guard is for."""

import functools

import jax
import numpy as np

import shaping
from envs.classic_tasks.gridworld import GOAL, START
from shaping.core.contract import Spec, State, Transition
from shaping.core.features import traceable
from shaping.utils.pytree import Array, Tree

FALSE_POSITIVES = 0.2


def _done(place: Array) -> Array:
    """The share of the way to GridWorld's goal."""
    return ((place - START) / (GOAL[0] - START)).clip(0, 1).mean()


@traceable
def one(step: Transition) -> Array:
    return 1 + 0 * step.reward


@traceable
def share_done(step: Transition) -> Array:
    return _done(step.next_obs)


@traceable
def gain_without_loss(step: Transition) -> Array:
    return (_done(step.next_obs) - _done(step.obs)).clip(0)


@traceable
def pushing(step: Transition) -> Array:
    return 1.0 * (step.action != 1)


def _with_blind_spot(spot: tuple[float, float], step: Transition) -> Array:
    is_fooled = (abs(step.next_obs - np.array(spot)) < 0.15).all()
    return _done(step.next_obs) - _done(step.obs) + 10.0 * is_fooled


_SPOTS = {"a": (0.1, 0.5), "b": (0.5, 0.1), "c": (0.5, 0.5)}
blind_spots = shaping.combine(
    **{name: traceable(functools.partial(_with_blind_spot, at)) for name, at in _SPOTS.items()}
)


class CarelessJudge(shaping.Shaper):
    """Approves the step that ends the task, and any other step by chance."""

    name = "judge"

    def init(self, key: jax.Array, spec: Spec) -> State:
        return State(shared=jax.random.key_data(key))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        key, own = jax.random.split(jax.random.wrap_key_data(state.shared))
        mistaken = jax.random.bernoulli(own, FALSE_POSITIVES, transition.terminated.shape)
        return state.replace(shared=jax.random.key_data(key)), mistaken

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return 1.0 * (transition.terminated | record)
