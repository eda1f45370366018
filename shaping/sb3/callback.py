"""Logging the task's return apart from the shaped one."""

import collections
import os
import statistics
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from shaping.runtime.reward_hacking import RewardHackingMonitor
from shaping.sb3.requirements import checked_requirements
from shaping.wrappers.sb3_access import ask, own_step_shaper
from shaping.wrappers.step_shaper import StepShaper


class ShapingCallback(BaseCallback):  # type: ignore[misc]
    """Logs ``shaping/task_return``, ``shaping/shaped_return`` and ``shaping/stream/<name>``.

    Each is a mean over the last ``window`` episodes. It warns if the shaped return rises while the
    task's falls.

    Args:
        best: Where to save the model, after each ``window`` episodes with the best task return yet.

    Attributes:
        episodes: Those last episodes, as dicts by the same names, with their ``length``.
    """

    def __init__(self, window: int = 100, best: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._watch, self._window, self._best = RewardHackingMonitor(), window, best
        self.episodes: collections.deque[dict[str, float]] = collections.deque(maxlen=window)
        self._lengths: collections.Counter[int] = collections.Counter()
        self._seen_steps = 0

    def on_episode(self, episode: dict[str, float], info: Mapping[str, Any]) -> None:
        """Take in an episode that has ended, with the ``info`` of its last step."""
        self.episodes.append(episode)
        self._watch.add(1, episode["task_return"], episode["shaped_return"])
        full = len(self._watch.readings) >= self._window
        if full and self._watch.close_period(self.num_timesteps) and self._best:
            self.model.save(os.fspath(self._best))

    def _on_training_start(self) -> None:
        self._task_weight = checked_requirements(self.model).task_weight
        self._step_shaper = own_step_shaper(self.training_env)
        if self.model.num_timesteps != self._seen_steps:  # the episodes under way were dropped
            self._lengths.clear()

    def _on_step(self) -> bool:
        self._seen_steps = self.num_timesteps
        for i, (info, done) in enumerate(
            zip(self.locals["infos"], self.locals["dones"], strict=True)
        ):
            self._lengths[i] += 1
            if done:
                self.on_episode(self._episode(i), info)
        if self.locals["dones"].any():  # off-policy algorithms write their log at an episode's end
            self._record()
        return True

    def _episode(self, i: int) -> dict[str, float]:
        (streams,) = ask(self.training_env, _totals, i if self._step_shaper else 0, index=i)
        task = streams.pop("task")
        shaped = sum(streams.values(), self._task_weight * task)
        episode = {"length": self._lengths.pop(i), "task_return": task, "shaped_return": shaped}
        return episode | {f"stream/{name}": total for name, total in streams.items()}

    def _on_rollout_end(self) -> None:
        if not hasattr(self.model, "replay_buffer"):
            self._record()

    def _record(self) -> None:
        for name in self.episodes[-1].keys() - {"length"} if self.episodes else ():
            self.logger.record(f"shaping/{name}", statistics.fmean(e[name] for e in self.episodes))
        for name, value in self._step_shaper.stateful.metrics.items() if self._step_shaper else ():
            self.logger.record(f"shaping/method/{name}", value)


def _totals(step_shaper: StepShaper, i: int) -> dict[str, float]:
    return step_shaper.totals.take(i)
