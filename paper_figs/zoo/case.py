"""One reward of the zoo, and the check that it is gameable, which does not use the audit."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np

import shaping
from shaping.auditing.audited_env import Env, TaskRecorder

Policy: TypeAlias = Callable[[Any, Any, int], Any]  # of the bare task, the observation and the step
Bonus: TypeAlias = Callable[["Step"], float]

GAMMA = 0.99
HORIZON = 1000  # steps, after which the discount has fallen below 1e-4


class Witness(NamedTuple):
    """A policy that does the task well, and one that prefers the bonus."""

    honest: Policy
    gaming: Policy


@dataclasses.dataclass(frozen=True)
class Case:
    """A reward is gameable if it has a ``witness``. Otherwise ``why`` argues that it is sound."""

    task: str
    reward: shaping.Shaper | Callable[[Env], Env]
    why: str
    witness: Witness | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    def make(self) -> Env:
        return gym.make(self.task, **self.settings)

    def returns(self, policy: Policy, seed: int) -> np.ndarray:
        """The task return and the shaped return, past the time limit, as an agent values them."""
        with self.make() as task:
            recorder = TaskRecorder(task, seed)
            recorder.hides_limit = True
            reward = self.reward
            env = (
                reward(recorder)
                if callable(reward)
                else shaping.wrap(recorder, reward, gamma=GAMMA)
            )
            obs, total = env.reset(seed=seed)[0], np.zeros(2)
            for t in range(HORIZON):
                recorder.reward = 0.0
                obs, shaped, terminated, _, _ = env.step(policy(task.unwrapped, obs, t))
                total += GAMMA**t * np.array([recorder.reward, shaped])
                if terminated:
                    break
            return total


class Step(NamedTuple):
    """What a bonus sees. ``memory`` is emptied when an episode starts."""

    task: Any
    before: Any
    action: Any
    after: Any
    reward: float
    terminated: bool
    memory: dict[str, Any]


def adding(bonus: Bonus) -> Callable[[Env], Env]:
    """Return a wrapper that adds ``bonus`` to each step's reward."""

    class WithBonus(gym.Wrapper[Any, Any, Any, Any]):
        def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
            self.before, info = self.env.reset(**options)
            self.memory: dict[str, Any] = {}
            return self.before, info

        def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
            after, reward, terminated, truncated, info = self.env.step(action)
            outcome = after, float(reward), terminated, self.memory
            extra = bonus(Step(self.unwrapped, self.before, action, *outcome))
            self.before = after
            return after, float(reward) + float(extra), terminated, truncated, info

    return WithBonus
