"""The wrappers outside ours, which may end episodes and repeat actions without telling us.

A Gymnasium wrapper knows only what lies inside it, so we find the others among the callers of
``reset``. A ``TimeLimit`` says in advance where it will cut. What any other has done shows only in
the result of the outermost one's ``step``, which we therefore read.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Shaper, State, Transition
from shaping.core.features import Served
from shaping.utils.errors import ShapingError
from shaping.wrappers.step_shaper import StepShaper

_WATCHED = "_watched_by_shaping"


@dataclasses.dataclass
class _Limit:
    """A ``TimeLimit``, each of whose steps is ``repeats`` of ours if frames are skipped between."""

    wrapper: Any
    repeats: int = 1
    elapsed: int = 0
    made: int = 0

    def cuts(self) -> bool:
        """Count one of our steps, and say whether it is the episode's last."""
        if (elapsed := self.wrapper._elapsed_steps or 0) != self.elapsed:
            self.repeats = self.made if elapsed > self.elapsed else self.repeats
            self.elapsed, self.made = elapsed, 0
        self.made += 1
        return bool(elapsed + 1 >= self.wrapper._max_episode_steps and self.made == self.repeats)


class OuterWrappers:
    """What surrounds the one environment that ``stepper`` follows."""

    def __init__(self, step_shaper: StepShaper) -> None:
        self._step_shaper = step_shaper
        self._layers: list[gym.Env[Any, Any]] = []
        self._limits: list[_Limit] = []
        self._made: int | None = None  # our steps within the outermost one's, during that
        self._goes_on = False  # whether the latest of those was in this episode
        self._just_reset = False

    def survey(self, env: gym.Env[Any, Any]) -> None:
        """Find the wrappers around ``env``, from within its ``reset``."""
        self._adopt(layers := _callers_around(env, "reset", "step"))
        if layers and _WATCHED not in vars(outermost := layers[0]):
            step = functools.partial(self._watch, layers, outermost.step)
            vars(outermost).update({"step": step, _WATCHED: True})
        for limit in self._limits:
            limit.elapsed = limit.made = 0
        self._goes_on, self._just_reset = False, bool(layers)

    def is_resetting(self, env: gym.Env[Any, Any]) -> bool:
        """Whether a wrapper takes this step within its ``reset``, before the agent's first."""
        self._just_reset = self._just_reset and bool(_callers_around(env, "reset"))
        if self._just_reset and self._made:  # under Autoreset, within the outermost one's step
            self._made = 0
        return self._just_reset

    def count_step(self) -> tuple[bool, bool]:
        """Say whether a time limit cuts this step, and whether it repeats the agent's action."""
        repeats = bool(self._made) and self._goes_on
        if self._made is not None:
            self._made, self._goes_on = self._made + 1, True
        return any([limit.cuts() for limit in self._limits]), repeats  # noqa: C419 (all must count)

    def _adopt(self, layers: list[Any]) -> None:
        if layers != self._layers:
            limits = (x for x in layers if isinstance(x, gym.wrappers.TimeLimit))
            self._layers = layers
            self._limits = [_Limit(x, elapsed=x._elapsed_steps or 0) for x in limits]

    def _watch(self, layers: list[Any], step: Callable[[Any], Any], action: Any) -> Any:
        if layers[0] in self._layers[1:]:  # it has been wrapped in turn
            return step(action)
        self._adopt(layers)  # the latest reset may have gone round them
        self._made = 0
        try:
            result = step(action)
        finally:
            made, self._made = self._made, None
        if made:
            self._check_ending(bool(result[2]), bool(result[3]))
        return result

    def _check_ending(self, terminated: bool, truncated: bool) -> None:
        seen, stateful = self._step_shaper.latest[0], self._step_shaper.stateful
        if seen.terminated.item() == terminated and (
            terminated or seen.truncated.item() == truncated
        ):
            return
        real = seen.replace(terminated=np.array([terminated]), truncated=np.array([truncated]))
        if not seen.done.item():
            self._step_shaper.totals.end([0])
        judged = any(isinstance(f, Served) for f in jax.tree.leaves(stateful.method.features()))
        differ = stateful.compiled(_differ)
        if (judged and seen.done != real.done) or differ(stateful.state, seen, real):
            names = ", ".join(type(layer).__name__ for layer in self._layers)
            raise ShapingError(
                f"A wrapper outside shaping.wrap ({names}) decides where episodes end, by a time "
                f"limit or a rule of its own. {stateful.method.name} must know that to reward "
                "an episode's last step. Apply shaping.wrap last, around that wrapper."
            )


def _differ(shaper: Shaper, state: State, one: Transition, other: Transition) -> jax.Array:
    """Whether the shaper would score or learn differently from two versions of a step."""

    def effects(transition: Transition) -> Any:
        after, streams, _ = shaper.step(state, transition)
        return after.shared, streams

    same = jax.tree.map(
        functools.partial(jnp.allclose, equal_nan=True), *map(effects, (one, other))
    )
    return ~jnp.all(jnp.array([True, *jax.tree.leaves(same)]))


def _callers_around(env: gym.Env[Any, Any], *methods: str) -> list[gym.Env[Any, Any]]:
    """Return the wrappers whose ``methods`` led to this call of ``env``, the outermost first."""
    found: list[gym.Env[Any, Any]] = []
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if frame.f_code.co_name in methods:
            layers, layer = [], frame.f_locals.get("self")
            while isinstance(layer, gym.Wrapper) and layer is not env:
                layers.append(layer)
                layer = layer.env
            if layer is env and len(layers) > len(found):
                found = [*layers]
    return found
