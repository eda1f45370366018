"""A task as a stable-baselines3 ``VecEnv``, compiled or on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from envs.task import Task
from shaping.nn.flattening import flattened
from shaping.runtime.observations import Raw, info_snapshot, snapshot, step_on_a_copy
from shaping.runtime.on_host import BatchOnHost, BatchStep
from shaping.utils.errors import ShapingError


class HostBatch:
    """Gymnasium environments in turn, with the interface of ``BatchOnHost``."""

    def __init__(self, make: Callable[[], gym.Env[Any, Any]], size: int) -> None:
        self.envs = [make() for _ in range(size)]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space

    def reset(self, seeds: Sequence[int | None]) -> list[Raw]:
        return [env.reset(seed=seed) for env, seed in zip(self.envs, seeds, strict=True)]

    def step(self, actions: np.ndarray) -> BatchStep:
        each = actions.tolist() if actions.ndim == 1 else actions
        results = [step_on_a_copy(*pair) for pair in zip(self.envs, each, strict=True)]
        obs, reward, terminated, truncated, info = map(list, zip(*results, strict=True))
        starts: dict[int, Raw] = {}
        for i in np.flatnonzero(np.logical_or(terminated, truncated)).tolist():
            obs[i], info[i] = snapshot(obs[i]), info_snapshot(info[i])  # a reset may overwrite them
            starts[i] = self.envs[i].reset()
        outcome = (
            np.array(reward, np.float32),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
        return BatchStep(list(zip(obs, info, strict=True)), *outcome, starts)


class TaskVecEnv(VecEnv):  # type: ignore[misc]
    """Observations are the task's encoding, flattened for stable-baselines3's policies.

    Attributes:
        raw_successors: Each environment's true next observation and info, after the last step.
        raw_starts: The same, of the episodes that then began. ``shaping.wrap`` reads both.
    """

    def __init__(self, task: Task, size: int, compiled: bool) -> None:
        twin = task.compiled if compiled else None
        self._batch = BatchOnHost(twin.make(), size) if twin else HostBatch(task.make, size)
        self._envs: list[gym.Env[Any, Any]] = getattr(self._batch, "envs", [])
        self.encoding = task.encoding(self._batch.observation_space)
        self._flat = flattened(self.encoding)
        self.raw_successors: dict[int, Raw] = {}
        self.raw_starts: dict[int, Raw] = {}
        super().__init__(size, self._flat.space, self._batch.action_space)

    def reset(self) -> Any:
        if any(self._options):
            raise ShapingError("This VecEnv takes no reset options. Use make_vec_env for those.")
        starts = self._batch.reset(self._seeds)
        self._reset_seeds()
        self.raw_starts, self.reset_infos = dict(enumerate(starts)), [info for _, info in starts]
        return self._flat.encode([obs for obs, _ in starts])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> Any:
        successors, reward, terminated, truncated, starts = self._batch.step(self._actions)
        self.raw_successors, self.raw_starts = dict(enumerate(successors)), starts
        infos = [dict(info) for _, info in successors]
        for i, (_, info) in starts.items():
            final = jax.tree.map(lambda x: x[0], self._flat.encode([successors[i][0]]))
            infos[i] |= {"terminal_observation": final, "TimeLimit.truncated": not terminated[i]}
            self.reset_infos[i] = info
        obs = self._flat.encode([obs for obs, _ in (self.raw_successors | starts).values()])
        return obs, reward, terminated | truncated, infos

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if not self._envs and attr_name != "render_mode":
            raise AttributeError(f"A compiled environment has no attribute {attr_name!r}.")
        chosen = self._get_indices(indices)
        return [self._envs[i].get_wrapper_attr(attr_name) if self._envs else None for i in chosen]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if not self._envs:
            raise ShapingError("A compiled environment cannot be changed. Pass compiled=False.")
        for i in self._get_indices(indices):
            self._envs[i].set_wrapper_attr(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
