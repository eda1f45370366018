"""Runs a pure shaper from the host, for wrappers and for learners on host environments."""

import functools
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping import storage
from shaping.contract import Array, Extras, Metrics, Shaper, Spec, State, Streams, Transition
from shaping.steward import Steward
from shaping.views import View


def advance(
    shaper: Shaper, state: State, transition: Transition, starts: jax.Array, view: View
) -> tuple[State, Streams]:
    """Score one step, then start an episode from ``view`` wherever ``starts``."""
    state, streams, _ = shaper.step(state, transition)
    return shaper.reset(state, starts, *view), streams


def shape_rollout(
    shaper: Shaper, state: State, rollout: Transition, views: View, extras: Extras
) -> tuple[State, Streams]:
    """Score a rollout in order. ``views[t]`` is what the policy saw after step ``t``."""

    def step(state: State, now: tuple[Transition, View]) -> tuple[State, Streams]:
        transition, view = now
        return advance(shaper, state, transition, transition.done, view)

    state, streams = jax.lax.scan(step, state, (rollout, views))
    return shaper.relabel(state, rollout, streams, extras)


def first_state(shaper: Shaper, spec: Spec, seed: Array) -> State:
    return shaper.init(jax.random.split(jax.random.key(seed))[0], spec)


def update_shaper(
    shaper: Shaper, state: State, rollout: Transition, seed: Array, steps: Array
) -> tuple[State, Metrics]:
    """Let the method learn from the rollout that brought its count to ``steps``, modulo 2^32."""
    key = jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], steps)
    return shaper.update(state, rollout, key)


class Driver(Steward):
    """A shaper with its state and its service. A wrapped environment's ``.shaper`` is one.

    Args:
        frozen: Start frozen, and with no service, so as only to score.
    """

    def __init__(self, shaper: Shaper, spec: Spec, seed: int, frozen: bool = False) -> None:
        super().__init__(shaper, spec)
        self.frozen = frozen
        self._seed = np.uint32(seed)
        # Each call donates the state, so that tables change in place: no two leaves may be one.
        self.state: State = jax.tree.map(jnp.array, first_state(self.method, spec, self._seed))
        if not frozen:
            self.start_service(seed)

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, labelling and lifelong counting. Episodic memory still works."""
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that outlives an episode to one file."""
        storage.save(Path(path), {"shaper": self.state.shared}, {"shaper": self.document()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from ``save``, or from a run's checkpoint, with any number of environments."""
        self.state = self.recover(storage.load(Path(path)), self.state)

    def reset(self, mask: np.ndarray, view: View) -> None:
        """Start episodes where ``mask``."""
        self.state, _ = self._compiled(_reset, self.frozen, self.state, mask, view)

    def step(self, transition: Transition, starts: np.ndarray, view: View) -> Streams:
        """Do ``advance``."""
        self.state, streams = self._compiled(
            advance, self.frozen, self.state, transition, starts, view
        )
        return self._accept(transition, streams)

    def shape(self, rollout: Transition, views: View, extras: Extras) -> Streams:
        """Do ``shape_rollout``."""
        self.state, streams = self._compiled(
            shape_rollout, self.frozen, self.state, rollout, views, extras
        )
        return self._accept(rollout, streams)

    def learn(self, rollout: Transition, streams: Streams) -> Metrics:
        """Let the method and then its service learn from a scored rollout."""
        served: Metrics = {}
        learned: Metrics = {}
        if self.method.learns and not self.frozen:
            self.state, learned = self._compiled(
                update_shaper, False, self.state, rollout, self._seed, np.uint32(self.steps % 2**32)
            )
            self.state, served = self.service.exchange(self.state, rollout, streams)
        return self.report(served | learned)

    def report(self, learned: Metrics) -> Metrics:
        """Check and keep the metrics of an update, with the state's diagnostics."""
        return self.check_metrics(learned | self._diagnose(self.state))

    def _accept(self, transition: Transition, streams: Streams) -> Streams:
        """Bring rewards to the host, and stop at the first that is not finite."""
        on_host: dict[str, Any] = {name: np.asarray(reward) for name, reward in streams.items()}
        self.check_rewards({"task": transition.reward} | on_host)
        self.steps += int(np.count_nonzero(transition.valid))
        return on_host

    @functools.cached_property
    def _compiled(self) -> Any:
        def call(function: Any, frozen: bool, state: State, *args: Any) -> tuple[State, Any]:
            new, result = function(self.method, state, *args)
            return (new.replace(shared=state.shared) if frozen else new), result

        return jax.jit(call, static_argnums=(0, 1), donate_argnums=2)

    @functools.cached_property
    def _diagnose(self) -> Any:
        return jax.jit(self.method.diagnostics)


def _reset(shaper: Shaper, state: State, mask: jax.Array, view: View) -> tuple[State, None]:
    return shaper.reset(state, mask, *view), None
