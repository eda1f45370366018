"""What all wrappers share: building transitions from raw steps, and the update schedule."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from shaping.core.contract import Shaper, Spec, Streams, Transition
from shaping.core.discounting import at_discount, bind_checked, with_discount
from shaping.core.frozen import check_discount, check_task_reward
from shaping.runtime import forking
from shaping.runtime.bonus_scale import BonusScaleMonitor, measure
from shaping.runtime.observations import FeatureReader, Raw, StepOutcome, first_not_finite, rewards
from shaping.runtime.stateful_shaper import first_state
from shaping.utils.errors import ShapingError, naming_the_step
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite, Fraction, Seed, Size
from shaping.utils.spaces import Encoding, default_encoding, stack
from shaping.wrappers.action_repeat import Refund
from shaping.wrappers.episode_totals import EpisodeTotals
from shaping.wrappers.final_observations import FinalObservations
from shaping.wrappers.portable_shaper import PortableShaper

ALREADY_SHAPED = "This environment is shaped already. Wrap once, with shaping.combine."


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of ``wrap``."""

    gamma: Fraction | None
    task_weight: Finite
    seed: Seed
    bootstraps: bool
    update_every: Size


class LearnerRequirements(NamedTuple):
    """What an agent must know of a wrapper, and agree with."""

    task_weight: float
    bootstraps: bool
    discounts: frozenset[float]
    has_guarantee: bool  # whether a stream is policy-invariant, which clipping would undo


class StepShaper:
    """Follows ``B`` environments, and shapes each of their steps as it happens.

    A call that is refused changes nothing. The environments have moved on all the same, so unless
    they are reset, the shaper starts their episodes anew at the next observations that it sees.

    Attributes:
        calls: How often it has stepped.
        latest: The last step's transition, its record, and the shaped reward.
        is_relabelled: Whether a replay buffer adds the shaping to the steps that HER relabels.
    """

    latest: tuple[Transition, Tree, np.ndarray]
    is_relabelled = False

    def __init__(
        self,
        shaper: Shaper,
        observations: Encoding,
        action_space: gym.Space[Any],
        num_envs: int,
        options: Options,
        finals: FinalObservations | None = None,
        frozen: bool = False,
    ) -> None:
        self._actions = default_encoding(action_space)
        spaces = observations.space, self._actions.space
        spec = Spec(*spaces, num_envs, options.gamma, options.bootstraps)
        spec = dataclasses.replace(spec, task_weight=options.task_weight)
        if frozen:  # it only scores, for which it needs no agent
            spec = dataclasses.replace(spec, offers=shaper.traits().needs)
        check_task_reward(shaper, options.task_weight == 1)
        self.stateful = PortableShaper(shaper, spec, options.seed, frozen)
        self.reader = FeatureReader(observations.encode, self.stateful.method.features(), num_envs)
        self.totals = EpisodeTotals(num_envs)
        self._method = self.stateful.method
        self._spec, self._options, self._finals = spec, options, finals
        self._gamma_is_open = options.gamma is None and not shaper.traits().discounts
        self._num_envs = num_envs
        self._lost: set[int] = set()  # the environments whose last observation it did not take
        self._refund: Refund | None = None
        self._none, self._all = np.zeros(num_envs, bool), np.ones(num_envs, bool)
        self.calls = 0
        self._learns = self.stateful.method.traits().learns
        self._scales = BonusScaleMonitor(self.stateful.method, options.gamma)
        self._rollout: list[tuple[Transition, Streams]] = []
        if finals:
            finals.protect(self.reader.info_keys)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the features, which a method may make of functions that cannot be pickled."""
        return vars(self) | {"reader": self.reader.with_features(()), "_refund": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.reader = self.reader.with_features(self.stateful.method.features())

    @property
    def requirements(self) -> LearnerRequirements:
        options, traits = self._options, self._method.traits()
        has_guarantee = any(stream.policy_invariant for stream in traits.streams.values())
        discounts = frozenset(traits.discounts)
        return LearnerRequirements(
            options.task_weight, options.bootstraps, discounts, has_guarantee
        )

    def meet(self, gamma: float) -> LearnerRequirements:
        """Take an agent's discount, if the user stated none; return the requirements."""
        self._follow_method()
        check_discount(self.stateful.method, gamma)
        if self._gamma_is_open and self.requirements.discounts - {gamma}:
            self._spec = dataclasses.replace(self._spec, gamma=gamma)
            self._use(with_discount(self.stateful.method, gamma).bind(self._spec))
        return self.requirements

    def set_discount(self, gamma: float) -> None:
        """Follow an agent whose discount has changed."""
        self._follow_method()
        self._use(at_discount(self.stateful.method, gamma))
        self._spec = dataclasses.replace(self._spec, gamma=gamma)

    def require_shaped_relabelling(self) -> None:
        if not self.is_relabelled:
            raise ShapingError(
                "compute_reward knows only the goals, and would lose the shaping. Use "
                "stable-baselines3's HerReplayBuffer, or call it on the unshaped environment."
            )

    def reset(self, starts: Mapping[int, Raw]) -> None:
        """Start an episode in each of the environments that ``starts`` names."""
        forking.require_usable_jax()  # before the user's functions, which may call JAX too
        self._follow_method()
        self._cut_short(mask := self._mask(starts))
        self.totals.drop([*starts])
        self._lost |= starts.keys()
        reader = copy.copy(self.reader)
        with naming_the_step(self.stateful.steps):
            self.stateful.reset(mask, reader.start(starts))
        self.reader, self._lost = reader, self._lost - starts.keys()

    def step(
        self,
        actions: Sequence[Any] | np.ndarray,
        reward: Any,
        terminated: Any,
        truncated: Any,
        successors: Mapping[int, Raw],
        starts: Mapping[int, Raw],
        repeats: bool = False,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the shaped reward ``[B]`` and its shaping streams.

        ``successors`` holds the true next observation of each environment that made a
        transition, and ``starts`` the first observation of each episode that began in this step.
        ``repeats`` says that the agent takes this step and the last for one.
        """
        before, lost = self.reader.view, self._lost
        if lost:
            starts = {i: raw for i, raw in successors.items() if i in lost} | dict(starts)
            successors = {i: raw for i, raw in successors.items() if i not in lost}
        try:
            self._follow_method()
            refunds = self._refunds() if repeats and not lost else {}
            with naming_the_step(self.stateful.steps):
                task = rewards(reward, self._num_envs)
                outcome = StepOutcome(actions, task, terminated, truncated)
                after = self.reader.advance(successors, outcome)
                view = self.reader.start(starts)
                valid = self._mask(successors)
                transition = outcome.transition(before, after, self._actions, valid)
            if self._finals and starts:
                self._finals.watch(before.obs, successors, starts)
            streams, record = self.stateful.step(transition, self._mask(starts), view)
        except BaseException as error:
            self.reader.rewind(before)
            self._cut_short(self._all)
            self._lost = set(range(self._num_envs))
            if type(error) is ShapingError and (place := first_not_finite(successors)):
                raise ShapingError(f"{error} {place}") from error
            raise
        if lost:
            self._lost = set()
        bonuses = {name: np.array(bonus, np.float64) for name, bonus in streams.items()}
        for name, refund in refunds.items():
            bonuses[name] += refund
        shaped = sum(bonuses.values(), self._options.task_weight * task)
        self.latest = transition, record, shaped
        self.totals.add(task, bonuses)
        self.totals.end(transition.done.nonzero()[0].tolist())
        self._learn_on_schedule(transition, streams)
        return shaped, bonuses

    def _follow_method(self) -> None:
        """Take up a method that the user assigned, or refuse it and keep the one before."""
        old, new = self._method, self.stateful.method
        if new is old:
            return
        self.stateful.method = old
        if _fixed(new) != _fixed(old) or {*new.traits().discounts} != self.requirements.discounts:
            new = bind_checked(new, self._spec)
            changed = _fixed(new) != _fixed(old)
            if changed and (old.traits().has_service or self._outline(new) != self._outline(old)):
                raise ShapingError(
                    "The method that was assigned to env.shaper.method needs another state or "
                    "another judge. Change only numbers and functions, or call shaping.wrap again."
                )
            self._gamma_is_open &= {*new.traits().discounts} == self.requirements.discounts
        self._use(new)

    def _outline(self, method: Shaper) -> Any:
        state = jax.eval_shape(lambda: first_state(method, self._spec, np.uint32(0)))
        shapes = jax.tree.leaves_with_path(jax.tree.map(np.shape, state))
        return method.traits().stored_as, shapes, jax.tree.structure(method.features())

    def _use(self, method: Shaper) -> None:
        self.stateful.method = self._method = method
        self.reader = self.reader.with_features(method.features())

    def _refunds(self) -> Streams:
        if not self._refund or self._refund.shaper is not self.stateful.method:
            self._refund = Refund(self.stateful.method)
        return self._refund(self.stateful.state, *self.latest[:2])

    def _cut_short(self, mask: np.ndarray) -> None:
        """Let a method that learns see that these episodes do not continue in the next steps."""
        if self._rollout and self._learns:
            step, streams = self._rollout[-1]
            truncated = step.truncated | (mask & step.valid & ~step.terminated)
            self._rollout[-1] = step.replace(truncated=truncated), streams

    def _learn_on_schedule(self, transition: Transition, streams: Streams) -> None:
        self.calls += 1
        self._rollout.append((transition if self._learns else _rewards_of(transition), streams))
        if self.calls % self._options.update_every:
            return
        (rollout, streams), self._rollout = stack(self._rollout), []
        self.stateful.learn(rollout, streams)
        given = streams | {"task": self._options.task_weight * rollout.reward}
        self._scales.add(*measure(given, rollout.terminated, rollout.done, rollout.valid))

    def _mask(self, members: Mapping[int, Raw]) -> np.ndarray:
        if len(members) in (0, self._num_envs):
            return self._all if members else self._none
        return np.array([i in members for i in range(self._num_envs)])


def _fixed(method: Shaper) -> object:
    """Return all of a method but its numbers."""
    return jax.tree.structure(method)


def _rewards_of(step: Transition) -> Transition:
    """Drop what only a method that learns would read."""
    return Transition((), (), step.reward, (), step.terminated, step.truncated, step.valid, (), ())
