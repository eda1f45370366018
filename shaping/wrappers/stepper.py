"""What all wrappers share: building transitions from raw steps, and the update schedule."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from shaping.contract import Shaper, Spec, Streams, Transition
from shaping.driver import Driver
from shaping.errors import naming_the_step
from shaping.settings import Finite, Fraction, Seed, Size
from shaping.spaces import Encoding, default_encoding
from shaping.views import Outcome, Raw, Reader, stack


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of ``wrap``."""

    gamma: Fraction | None
    task_weight: Finite
    seed: Seed
    bootstraps: bool
    update_every: Size


class Stepper:
    """Follows ``B`` environments, and shapes each of their steps as it happens."""

    def __init__(
        self,
        shaper: Shaper,
        observations: Encoding,
        action_space: gym.Space[Any],
        num_envs: int,
        options: Options,
        frozen: bool = False,
    ) -> None:
        self._actions = default_encoding(action_space)
        spec = Spec(observations.space, action_space, num_envs, options.gamma, options.bootstraps)
        self.driver = Driver(shaper, spec, options.seed, frozen)
        self.reader = Reader(observations.encode, self.driver.method.features(), num_envs)
        self._options = options
        self._num_envs = num_envs
        self._calls = 0
        self._rollout: list[tuple[Transition, Streams]] = []

    def reset(self, starts: Mapping[int, Raw]) -> None:
        """Start an episode in each of the environments that ``starts`` names."""
        with naming_the_step(self.driver.steps):
            self.driver.reset(self._mask(starts), self.reader.start(starts))

    def step(
        self,
        actions: Sequence[Any],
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
        before = self.reader.view
        with naming_the_step(self.driver.steps):
            after = self.reader.advance(successors, Outcome(actions, reward, terminated, truncated))
            view = self.reader.start(starts)
        parts: dict[str, Any] = {
            "action": self._actions.encode(actions),
            "reward": np.array(reward, np.float32),
            "terminated": np.array(terminated, bool),
            "truncated": np.array(truncated, bool),
            "valid": self._mask(successors),
        }
        transition = Transition(
            obs=before.obs,
            features=before.features,
            next_obs=after.obs,
            next_features=after.features,
            **parts,
        )
        streams = self.driver.step(transition, self._mask(starts), view)
        self._learn_on_schedule(transition, streams)
        bonuses = {name: np.array(bonus, np.float64) for name, bonus in streams.items()}
        task = self._options.task_weight * np.asarray(reward, np.float64)
        return sum(bonuses.values(), task), bonuses

    def _learn_on_schedule(self, transition: Transition, streams: Streams) -> None:
        self._calls += 1
        due = self._calls % self._options.update_every == 0
        if self.driver.method.learns:
            self._rollout.append((transition, streams))
            if due:
                rollout, self._rollout = stack(self._rollout), []
                self.driver.learn(*rollout)
        elif due:
            self.driver.report({})

    def _mask(self, members: Mapping[int, Raw]) -> np.ndarray:
        return np.array([i in members for i in range(self._num_envs)])
