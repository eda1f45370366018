"""Runs a pure shaper from the host, for wrappers and for learners on host environments."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Extras, Metrics, Shaper, Spec, State, Streams, Transition
from shaping.core.features import Served
from shaping.memory.growth import Room
from shaping.runtime import forking
from shaping.runtime.batched_scan import batched_scan
from shaping.runtime.bound_shaper import MAX_REWARD, BoundShaper
from shaping.runtime.observations import ObsBatch
from shaping.runtime.programs import Compiled
from shaping.runtime.rollback import all_finite, only_if, stays_finite
from shaping.storage import archives
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree

BATCH = 256  # transitions that a method's networks read at once
SPOILED = (
    "The shaper's {} at step {} would have left a NaN or an infinity in its state, and was "
    "undone. Check the environment's observations, and the shaper's learning rate."
)


def advance(
    shaper: Shaper, state: State, transition: Transition, starts: jax.Array, view: ObsBatch
) -> tuple[State, tuple[Streams, Tree]]:
    """Score one step, with its record; then start an episode from ``view`` wherever ``starts``."""
    state, streams, record = shaper.step(state, transition)
    return shaper.reset(state, starts, *view), (streams, record)


def shape_rollout(
    shaper: Shaper, state: State, rollout: Transition, views: ObsBatch, extras: Extras
) -> tuple[State, Streams]:
    """Score a rollout in order. ``views[t]`` is what the policy saw after step ``t``."""

    def step(state: State, now: tuple[Transition, ObsBatch]) -> tuple[State, Streams]:
        transition, view = now
        state, (streams, _) = advance(shaper, state, transition, transition.done, view)
        return state, streams

    state, streams = batched_scan(step, state, (rollout, views), BATCH // rollout.valid.shape[1])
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


class StatefulShaper(BoundShaper):
    """A shaper with its state and its service. A wrapped environment's ``.shaper`` is one.

    A step or an update that is refused leaves the state as it was. Count tables grow as they
    fill. A copy, by ``pickle`` or ``deepcopy``, carries on from the middle of the same episodes.

    Attributes:
        method: The shaper. One with other numbers, such as another weight, may take its place.

    Args:
        frozen: Start frozen, and with no service but what scoring needs.
    """

    def __init__(self, shaper: Shaper, spec: Spec, seed: int, frozen: bool = False) -> None:
        super().__init__(shaper, spec)
        self.frozen = frozen
        self._seed = np.uint32(seed)
        self._compiled: Compiled | None = None
        self._on_host: State | None = None
        self._room = Room(spec.num_envs)
        self._served = any(isinstance(f, Served) for f in jax.tree.leaves(self.method.features()))
        self._prepared = frozen
        self.state = State()
        if forking.jax_is_usable():  # or else `reset` says why not, where a worker can report it
            # Each call donates the state, so that tables change in place: no two leaves may be one.
            self.state = jax.tree.map(jnp.array, first_state(self.method, spec, self._seed))
            if self._served or not frozen:
                self.start_service(seed)

    def __getstate__(self) -> dict[str, Any]:
        state = jax.tree.map(np.array, self.state)
        return super().__getstate__() | {"state": state, "_compiled": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(attributes)
        if forking.jax_is_usable():
            self.state = jax.tree.map(jnp.array, self.state)

    def prepare(self) -> None:
        """Do now what the first step would begin with, such as Motif's training."""
        if not self._prepared:
            self.state, self._prepared = self.service.prepare(self.state), True
            self._room.forget()

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, labelling and lifelong counting. Episodic memory still works."""
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that outlives an episode to one file."""
        self.prepare()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        archives.save(Path(path), {"shaper": self.state.shared}, {"shaper": self.document()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from ``save``, or from a run's checkpoint, with any number of environments."""
        self.state = self.recover(archives.load(Path(path)), self.state)

    def recover(self, archive: archives.Archive, state: State) -> State:
        self._room.forget()
        return super().recover(archive, state)

    def rewind(self, state: State, steps: int) -> None:
        """Go back to a ``copy_of`` an earlier state."""
        self._room.forget()
        self.state, self.steps = copy_of(state), steps

    def reset(self, mask: np.ndarray, view: ObsBatch) -> None:
        """Start episodes where ``mask``."""
        if not self._programs().in_numpy:  # which has no memory to clear
            self._call(_reset, 1, mask, view)

    def step(
        self, transition: Transition, starts: np.ndarray, view: ObsBatch
    ) -> tuple[Streams, Tree]:
        """Do ``advance``, in two calls, since most steps start no episode."""
        try:
            ready = self._ready(transition)
            if not _size(transition.reward) <= MAX_REWARD:
                self.check_rewards({"task": transition.reward})
            streams, record, spoiled = self._step(ready)
        finally:  # those episodes have begun, whether or not this step counts
            if np.count_nonzero(starts):
                self.reset(starts, view)
        return self._accept(transition, streams, spoiled), record

    def shape(self, rollout: Transition, views: ObsBatch, extras: Extras) -> Streams:
        """Do ``shape_rollout``."""
        self.check_rewards({"task": rollout.reward})
        arguments = self._ready(rollout), views, extras
        return self._accept(rollout, *self._call(_shape, 2 * len(rollout.valid), *arguments))

    def learn(self, rollout: Transition, streams: Streams) -> Metrics:
        """Let the method and then its service learn from a scored rollout."""
        served: Metrics = {}
        learned: Metrics = {}
        if self.method.traits().learns and not self.frozen:
            learned, sound = self._call(
                _update, len(rollout.valid), rollout, self._seed, np.uint32(self.steps % 2**32)
            )
            if not sound:
                self.check_metrics(learned)
                raise ShapingError(SPOILED.format("update", self.steps))
            self.state, served = self.service.exchange(self.state, rollout, streams)
        return self.check_metrics(served | learned | self.compiled(_diagnose)(self.state))

    def compiled(
        self, function: Callable[..., Any], *fixed: Any, donate: bool = False
    ) -> Callable[..., Any]:
        """Return ``function(*fixed, method, ...)``, compiled for while the method is in use."""
        return self._programs().function(function, *fixed, donate=donate)

    def _programs(self) -> Compiled:
        forking.require_usable_jax()
        if self._compiled is None or self._compiled.shaper is not self.method:
            self._compiled = Compiled(self.method)
        return self._compiled

    def _step(self, transition: Transition) -> tuple[Streams, Tree, Array]:
        if (method := self._programs().in_numpy) is None:
            return self._call(_step, 1, transition)
        if not self._on_host:  # it never changes
            self._on_host = jax.tree.map(np.array, self.state)
        with np.errstate(all="ignore"):  # `_accept` names a reward that is not finite
            _, streams, record = method.step(self._on_host, transition)
        return streams, record, False

    def _ready(self, steps: Transition) -> Transition:
        self.prepare()
        return steps.replace(next_features=self.service.annotate(steps)) if self._served else steps

    def _accept(self, transition: Transition, streams: Streams, spoiled: Array) -> Streams:
        """Bring rewards to the host, and stop at the first that is of no use."""
        on_host: dict[str, Any] = {name: np.asarray(reward) for name, reward in streams.items()}
        if not sum(map(_size, on_host.values())) <= MAX_REWARD:
            if spoiled:
                raise ShapingError(SPOILED.format("work", self.steps + 1))
            self.check_rewards(on_host)
        self.steps += int(np.count_nonzero(transition.valid))
        return on_host

    def _call(self, function: Any, additions: int, *arguments: Any) -> Any:
        """Run ``function(method, state, *arguments)``, keep its state, and return its result.

        ``additions`` is how many keys it may count for each environment.
        """
        run = self.compiled(_keeping, function, self.frozen, donate=True)
        self.state = self._room.reserve(self.state, additions)
        self.state, result = run(self.state, *arguments)
        return result


def copy_of(state: State) -> State:
    """Return a state that outlasts the calls which overwrite ``state``."""
    copied: State = jax.device_put(state, may_alias=False)
    return copied


def _size(rewards: np.ndarray) -> float:
    """Return their norm, or NaN. For one step's few numbers, Python is quicker than NumPy."""
    return math.hypot(*rewards.ravel().tolist())


def _keeping(function: Any, frozen: bool, shaper: Shaper, state: State, *arguments: Any) -> Any:
    new, result = function(shaper, state, *arguments)
    return (new.replace(shared=state.shared) if frozen else new), result


def _diagnose(shaper: Shaper, state: State) -> Metrics:
    return shaper.diagnostics(state)


def _step(shaper: Shaper, state: State, transition: Transition) -> tuple[State, Tree]:
    new, streams, record = shaper.step(state, transition)
    new, (streams, spoiled) = _vetted(new, state, transition, streams)
    return new, (streams, record, spoiled)


def _shape(shaper: Shaper, state: State, rollout: Transition, *rest: Any) -> tuple[State, Tree]:
    new, streams = shape_rollout(shaper, state, rollout, *rest)
    return _vetted(new, state, rollout, streams)


def _vetted(new: State, old: State, steps: Transition, streams: Streams) -> tuple[State, Tree]:
    """Undo steps that are of no use. Return their rewards, and whether only the state was at fault.

    The rewards are then NaN, so that the host has nothing else to fetch while all is well.
    """
    usable, finite = rewards_are_usable(steps, streams), stays_finite(new.shared, old.shared)
    if finite is True:
        return only_if(usable, new, old), (streams, None)
    spoiled = usable & ~finite
    streams = {name: jnp.where(spoiled, jnp.nan, reward) for name, reward in streams.items()}
    return only_if(usable & ~spoiled, new, old), (streams, spoiled)


def rewards_are_usable(steps: Transition, streams: Streams) -> Array:
    """Whether ``check_rewards`` would pass them."""
    return jnp.array(
        [(abs(r) <= MAX_REWARD).all() for r in (steps.reward, *streams.values())]
    ).all()


def _update(shaper: Shaper, state: State, *arguments: Any) -> tuple[State, Tree]:
    new, metrics = update_shaper(shaper, state, *arguments)
    sound = all_finite(metrics) & stays_finite(new, state)
    return only_if(sound, new, state), (metrics, sound)


def _reset(shaper: Shaper, state: State, mask: jax.Array, view: ObsBatch) -> tuple[State, None]:
    new = shaper.reset(state, mask, *view)
    sound = stays_finite(new.shared, state.shared)
    return new.replace(shared=only_if(sound, new.shared, state.shared)), None
