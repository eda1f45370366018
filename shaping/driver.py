"""Runs a pure shaper from the host, for wrappers and for learners on host environments."""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shaping import storage
from shaping.contract import Extras, Metrics, Shaper, Spec, State, Streams, Transition, Tree
from shaping.errors import ShapingError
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


class Driver:
    """A shaper with its state and its service. A wrapped environment's ``.shaper`` is one.

    Attributes:
        steps: Transitions scored so far.
        metrics: What the latest update reported.
    """

    def __init__(self, shaper: Shaper, spec: Spec, seed: int) -> None:
        if unmet := shaper.needs - spec.offers:
            raise ShapingError(
                f"This method needs the learner's {' and '.join(sorted(unmet))}, which are not "
                "available here. Train it with experiments.run and an agent that offers them."
            )
        self.method = shaper = shaper.bind(spec)
        self.steps = 0
        self.frozen = False
        self.metrics: Metrics = {}
        self._warned = False
        init_key, self._key = jax.random.split(jax.random.key(seed))
        # Each call donates the state, so that tables change in place: no two leaves may be one.
        self.state: State = jax.tree.map(jnp.array, shaper.init(init_key, spec))
        self._service = shaper.start_service(seed)

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, labelling and lifelong counting. Episodic memory still works."""
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that outlives an episode to one file."""
        arrays, document = self.snapshot()
        storage.save(Path(path), {"shaper": arrays}, {"shaper": document})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Continue from ``save``, or from a run's checkpoint, with any number of environments."""
        self.restore(storage.load(Path(path)))

    def summary(self) -> dict[str, Any]:
        """Return the method's closing report, such as ONI's most rewarded captions."""
        return self._service.summary()

    def close(self) -> None:
        self._service.close()

    def snapshot(self) -> tuple[Tree, dict[str, Any]]:
        document = {"steps": self.steps, "method": self._kind, "service": self._service.snapshot()}
        return self.state.shared, document

    def restore(self, archive: storage.Archive) -> None:
        document = archive.document["shaper"]
        if document["method"] != self._kind:
            raise ShapingError(
                f"{archive.path} holds the method {document['method']}, not {self._kind}. "
                "Load it into the method that saved it."
            )
        shared = archive.fill({"shaper": self.state.shared})["shaper"]
        self._service.restore(document["service"])
        self.state, self.steps = self.state.replace(shared=shared), document["steps"]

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
        """Let the service and then the method learn from a scored rollout."""
        served: Metrics = {}
        learned: Metrics = {}
        if self.method.learns and not self.frozen:
            self.state, served = self._service.exchange(self.state, rollout, streams)
            key = jax.random.fold_in(self._key, self.steps % 2**32)
            self.state, learned = self._compiled(_update, False, self.state, rollout, key)
        return self.report(served | learned)

    def report(self, learned: Metrics) -> Metrics:
        """Check and keep the metrics of an update, with the state's diagnostics."""
        self.metrics = {k: float(v) for k, v in (learned | self._diagnose(self.state)).items()}
        for name, value in self.metrics.items():
            check_finite(f"The shaper's {name}", value, self.steps)
            if name.endswith("overflows") and value and not self._warned:
                self._warned = True
                warnings.warn(
                    f"A count table is full ({name}), so some new keys count as seen. "
                    "Raise the shaper's capacity, or count a coarser key.",
                    stacklevel=2,
                )
        return self.metrics

    def _accept(self, transition: Transition, streams: Streams) -> Streams:
        """Bring rewards to the host, and stop at the first that is not finite."""
        on_host: dict[str, Any] = {name: np.asarray(reward) for name, reward in streams.items()}
        for name, reward in ({"task": transition.reward} | on_host).items():
            check_finite(f"The reward stream {name!r}", reward, self.steps + 1)
        self.steps += int(np.count_nonzero(transition.valid))
        return on_host

    @property
    def _kind(self) -> str:
        nodes = jax.tree.leaves(self.method, is_leaf=_is_method)
        return "+".join(type(node).__name__ for node in nodes) or "none"

    @functools.cached_property
    def _compiled(self) -> Any:
        def call(function: Any, frozen: bool, state: State, *args: Any) -> tuple[State, Any]:
            new, result = function(self.method, state, *args)
            return (new.replace(shared=state.shared) if frozen else new), result

        return jax.jit(call, static_argnums=(0, 1), donate_argnums=2)

    @functools.cached_property
    def _diagnose(self) -> Any:
        return jax.jit(self.method.diagnostics)


def check_finite(what: str, values: Any, first_step: int) -> None:
    """Stop at a NaN or an infinity. ``values`` holds one number a step, from ``first_step``."""
    finite = np.isfinite(values)
    if not finite.all():
        index = int(np.argmin(finite))
        raise ShapingError(
            f"{what} is {np.ravel(values)[index]} at step {first_step + index}. Check the "
            "environment's rewards and observations, the weights and the learning rate."
        )


def _is_method(node: Any) -> bool:
    return isinstance(node, Shaper) and not hasattr(node, "members")


def _reset(shaper: Shaper, state: State, mask: jax.Array, view: View) -> tuple[State, None]:
    return shaper.reset(state, mask, *view), None


def _update(
    shaper: Shaper, state: State, rollout: Transition, key: jax.Array
) -> tuple[State, Metrics]:
    return shaper.update(state, rollout, key)
