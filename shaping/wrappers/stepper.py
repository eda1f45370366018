"""What all wrappers share: building transitions from raw steps, and the update schedule."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np

from shaping import forking
from shaping.balance import Balance, measure
from shaping.contract import Shaper, Spec, Streams, Transition, Tree
from shaping.driver import Driver
from shaping.errors import ShapingError, naming_the_step
from shaping.learned.frozen import check_task_reward
from shaping.settings import Finite, Fraction, Seed, Size
from shaping.spaces import Encoding, default_encoding, stack
from shaping.views import Outcome, Raw, Reader
from shaping.wrappers.final_observations import FinalObservations

ALREADY_SHAPED = "This environment is shaped already. Wrap once, with shaping.combine."


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of ``wrap``."""

    gamma: Fraction | None
    task_weight: Finite
    seed: Seed
    bootstraps: bool
    update_every: Size


class Terms(NamedTuple):
    """What a learner must know of a wrapper, and agree with."""

    task_weight: float
    discounts: frozenset[float]
    bootstraps: bool


def refuse_relabelling(*_: Any, **__: Any) -> NoReturn:
    raise ShapingError(
        "HER recomputes rewards by compute_reward, from goals alone, which would lose the shaping. "
        "Use HER without shaping.wrap, or put the shaping into the environment's compute_reward."
    )


class Stepper:
    """Follows ``B`` environments, and shapes each of their steps as it happens.

    Attributes:
        calls: How often it has stepped.
        latest: The last step's transition, its record, and the shaped reward.
    """

    latest: tuple[Transition, Tree, np.ndarray]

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
        spec = Spec(observations.space, action_space, num_envs, options.gamma, options.bootstraps)
        if frozen:  # it only scores, for which it needs no learner
            spec = dataclasses.replace(spec, offers=shaper.needs)
        check_task_reward(shaper, options.task_weight == 1)
        self.driver = Driver(shaper, spec, options.seed, frozen)
        self.reader = Reader(observations.encode, self.driver.method.features(), num_envs)
        self.terms = Terms(options.task_weight, self.driver.method.discounts, options.bootstraps)
        self._options, self._finals = options, finals
        self._num_envs = num_envs
        self._none, self._all = np.zeros(num_envs, bool), np.ones(num_envs, bool)
        self.calls = 0
        self._learns = self.driver.method.learns
        self._balance = Balance(self.driver.method, options.gamma)
        self._rollout: list[tuple[Transition, Streams]] = []

    def reset(self, starts: Mapping[int, Raw]) -> None:
        """Start an episode in each of the environments that ``starts`` names."""
        forking.require_usable_jax()  # before the user's functions, which may call JAX too
        with naming_the_step(self.driver.steps):
            self.driver.reset(self._mask(starts), self.reader.start(starts))

    def step(
        self,
        actions: Sequence[Any] | np.ndarray,
        reward: Any,
        terminated: Any,
        truncated: Any,
        successors: Mapping[int, Raw],
        starts: Mapping[int, Raw],
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the shaped reward ``[B]`` and its shaping streams.

        ``successors`` holds the true next observation of each environment that made a
        transition, and ``starts`` the first observation of each episode that began in this step.
        """
        before, outcome = self.reader.view, Outcome(actions, reward, terminated, truncated)
        with naming_the_step(self.driver.steps):
            after = self.reader.advance(successors, outcome)
            view = self.reader.start(starts)
        transition = outcome.transition(before, after, self._actions, self._mask(successors))
        if self._finals and starts:
            self._finals.watch(transition.done, before.obs, after.obs, view.obs)
        streams, record = self.driver.step(transition, self._mask(starts), view)
        self._learn_on_schedule(transition, streams)
        bonuses = {name: np.array(bonus, np.float64) for name, bonus in streams.items()}
        shaped = sum(bonuses.values(), self._options.task_weight * np.asarray(reward, np.float64))
        self.latest = transition, record, shaped
        return shaped, bonuses

    def _learn_on_schedule(self, transition: Transition, streams: Streams) -> None:
        self.calls += 1
        self._rollout.append((transition if self._learns else _rewards_of(transition), streams))
        if self.calls % self._options.update_every:
            return
        (rollout, streams), self._rollout = stack(self._rollout), []
        self.driver.learn(rollout, streams)
        paid = streams | {"task": self._options.task_weight * rollout.reward}
        self._balance.add(*measure(paid, rollout.terminated, rollout.done, rollout.valid))

    def _mask(self, members: Mapping[int, Raw]) -> np.ndarray:
        if len(members) in (0, self._num_envs):
            return self._all if members else self._none
        return np.array([i in members for i in range(self._num_envs)])


def _rewards_of(step: Transition) -> Transition:
    """Drop what only a method that learns would read."""
    return Transition((), (), step.reward, (), step.terminated, step.truncated, step.valid, (), ())
