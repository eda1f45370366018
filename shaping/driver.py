"""Runs a pure shaper from the host, for wrappers and for learners on host environments."""

import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping import forking, storage
from shaping.contract import Array, Extras, Metrics, Shaper, Spec, State, Streams, Transition, Tree
from shaping.errors import ShapingError
from shaping.features import Served
from shaping.steward import MAX_REWARD, Steward
from shaping.views import View


def advance(
    shaper: Shaper, state: State, transition: Transition, starts: jax.Array, view: View
) -> tuple[State, tuple[Streams, Tree]]:
    """Score one step, with its record; then start an episode from ``view`` wherever ``starts``."""
    state, streams, record = shaper.step(state, transition)
    return shaper.reset(state, starts, *view), (streams, record)


def shape_rollout(
    shaper: Shaper, state: State, rollout: Transition, views: View, extras: Extras
) -> tuple[State, Streams]:
    """Score a rollout in order. ``views[t]`` is what the policy saw after step ``t``."""

    def step(state: State, now: tuple[Transition, View]) -> tuple[State, Streams]:
        transition, view = now
        state, (streams, _) = advance(shaper, state, transition, transition.done, view)
        return state, streams

    state, streams = jax.lax.scan(step, state, (rollout, views))
    return shaper.relabel(state, rollout, streams, extras)


def first_state(shaper: Shaper, spec: Spec, seed: Array) -> State:
    state = shaper.init(jax.random.split(jax.random.key(seed))[0], spec)
    if any(jnp.issubdtype(jnp.result_type(x), jax.dtypes.prng_key) for x in jax.tree.leaves(state)):
        raise ShapingError(
            "A shaper's state holds a random key, which cannot be saved. Keep "
            "jax.random.key_data(key), and read it with jax.random.wrap_key_data."
        )
    return state


def update_shaper(
    shaper: Shaper, state: State, rollout: Transition, seed: Array, steps: Array
) -> tuple[State, Metrics]:
    """Let the method learn from the rollout that brought its count to ``steps``, modulo 2^32."""
    key = jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], steps)
    return shaper.update(state, rollout, key)


class Driver(Steward):
    """A shaper with its state and its service. A wrapped environment's ``.shaper`` is one.

    Attributes:
        method: The shaper. One with other numbers, such as another weight, may take its place.

    Args:
        frozen: Start frozen, and with no service but what scoring needs.
    """

    def __init__(self, shaper: Shaper, spec: Spec, seed: int, frozen: bool = False) -> None:
        super().__init__(shaper, spec)
        self.frozen = frozen
        self._seed = np.uint32(seed)
        self._placed: tuple[Shaper | None, Shaper] = None, self.method
        self._served = any(isinstance(f, Served) for f in jax.tree.leaves(self.method.features()))
        self._prepared = frozen
        self.state = State()
        if forking.jax_is_usable():  # or else `reset` says why not, where a worker can report it
            # Each call donates the state, so that tables change in place: no two leaves may be one.
            self.state = jax.tree.map(jnp.array, first_state(self.method, spec, self._seed))
            if self._served or not frozen:
                self.start_service(seed)

    def prepare(self) -> None:
        """Do now what the first step would begin with, such as Motif's training."""
        if not self._prepared:
            self.state, self._prepared = self.service.prepare(self.state), True

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, labelling and lifelong counting. Episodic memory still works."""
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that outlives an episode to one file."""
        self.prepare()
        storage.save(Path(path), {"shaper": self.state.shared}, {"shaper": self.document()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from ``save``, or from a run's checkpoint, with any number of environments."""
        self.state = self.recover(storage.load(Path(path)), self.state)

    def reset(self, mask: np.ndarray, view: View) -> None:
        """Start episodes where ``mask``."""
        self._call(_reset, mask, view)

    def step(self, transition: Transition, starts: np.ndarray, view: View) -> tuple[Streams, Tree]:
        """Do ``advance``, in two calls, since most steps start no episode."""
        streams, record = self._call(_step, self._ready(transition))
        if np.count_nonzero(starts):
            self.reset(starts, view)
        return self._accept(transition, streams), record

    def shape(self, rollout: Transition, views: View, extras: Extras) -> Streams:
        """Do ``shape_rollout``."""
        return self._accept(rollout, self._call(shape_rollout, self._ready(rollout), views, extras))

    def learn(self, rollout: Transition, streams: Streams) -> Metrics:
        """Let the method and then its service learn from a scored rollout."""
        served: Metrics = {}
        learned: Metrics = {}
        if self.method.learns and not self.frozen:
            learned = self._call(update_shaper, rollout, self._seed, np.uint32(self.steps % 2**32))
            self.state, served = self.service.exchange(self.state, rollout, streams)
        return self.check_metrics(served | learned | _diagnose(self.method, self.state))

    def _ready(self, steps: Transition) -> Transition:
        self.prepare()
        return steps.replace(next_features=self.service.annotate(steps)) if self._served else steps

    def _accept(self, transition: Transition, streams: Streams) -> Streams:
        """Bring rewards to the host, and stop at the first that is of no use."""
        on_host: dict[str, Any] = {name: np.asarray(reward) for name, reward in streams.items()}
        if not abs(sum(on_host.values(), transition.reward)).sum() <= MAX_REWARD:
            self.check_rewards({"task": transition.reward} | on_host)
        self.steps += int(np.count_nonzero(transition.valid))
        return on_host

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Run ``function(method, state, *arguments)``, keep its state, and return its result."""
        forking.require_usable_jax()
        if self._placed[0] is not self.method:  # sending its numbers takes as long as a small step
            self._placed = self.method, jax.device_put(self.method)
        method = self._placed[1]
        self.state, result = _compiled(function, self.frozen, method, self.state, *arguments)
        return result


@jax.jit(static_argnums=(0, 1), donate_argnums=3)
def _compiled(function: Any, frozen: bool, shaper: Shaper, state: State, *arguments: Any) -> Any:
    new, result = function(shaper, state, *arguments)
    return (new.replace(shared=state.shared) if frozen else new), result


@jax.jit
def _diagnose(shaper: Shaper, state: State) -> Metrics:
    return shaper.diagnostics(state)


def _step(shaper: Shaper, state: State, transition: Transition) -> tuple[State, Tree]:
    state, streams, record = shaper.step(state, transition)
    return state, (streams, record)


def _reset(shaper: Shaper, state: State, mask: jax.Array, view: View) -> tuple[State, None]:
    return shaper.reset(state, mask, *view), None
