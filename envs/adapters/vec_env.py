"""A task as a stable-baselines3 ``VecEnv``, compiled or on the host."""

from typing import Any

import gymnasium as gym
import jax
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from envs.task import Task
from shaping.core.goals import ACHIEVED, DESIRED, has_goals
from shaping.nn.flattening import flattened
from shaping.runtime.env_batch import EnvBatch, GymnasiumBatch, JaxBatch
from shaping.runtime.observations import Raw, info_snapshot, snapshot
from shaping.utils.errors import ShapingError


class TaskVecEnv(VecEnv):  # type: ignore[misc]
    """Observations are the task's encoding, flattened for stable-baselines3's policies.

    Attributes:
        flat: Makes those observations. With ``goals``, for HER, it keeps their parts apart.
        raw_successors: Each environment's true next observation and info, after the last step.
        raw_starts: The same for the episodes that then began. ``shaping.wrap`` reads both.
    """

    def __init__(self, task: Task, size: int, compiled: bool, goals: bool = False) -> None:
        self._batch: EnvBatch
        if compiled and task.compiled:
            self._batch = JaxBatch(task.compiled.make(), size)
        else:
            self._batch = task.batch(size) if task.batch else GymnasiumBatch(task.make, size)
        self._envs: list[gym.Env[Any, Any]] = getattr(self._batch, "envs", [])
        self.encoding = task.encoding(self._batch.observation_space)
        if goals and not (has_goals(self.encoding.space) and self._computes_rewards()):
            self.close()
            raise ShapingError(
                f"HER needs a task with compute_reward, and with {ACHIEVED} and {DESIRED} in its "
                "observation. Leave out agent.her."
            )
        self.flat = self.encoding if goals else flattened(self.encoding)
        self.raw_successors: dict[int, Raw] = {}
        self.raw_starts: dict[int, Raw] = {}
        super().__init__(size, self.flat.space, self._batch.action_space)

    def reset(self) -> Any:
        if any(self._options):
            raise ShapingError("This VecEnv takes no reset options. Use make_vec_env for those.")
        starts = self._batch.reset(self._seeds)
        self._reset_seeds()
        self.raw_starts, self.reset_infos = dict(enumerate(starts)), [info for _, info in starts]
        return self.flat.encode([obs for obs, _ in starts])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> Any:
        step = self._batch.step(self._actions)
        successors, ended = step.successors, step.ended
        for i in () if isinstance(self._batch, JaxBatch) else ended:  # a reset may overwrite these
            successors[i] = snapshot(successors[i][0]), info_snapshot(successors[i][1])
        starts = self._batch.restart(ended)
        reward, terminated, truncated = step.arrays()
        self.raw_successors, self.raw_starts = dict(enumerate(successors)), starts
        infos = [dict(info) for _, info in successors]
        for i, (_, info) in starts.items():
            final = jax.tree.map(lambda x: x[0], self.flat.encode([successors[i][0]]))
            infos[i] |= {"terminal_observation": final, "TimeLimit.truncated": not terminated[i]}
            self.reset_infos[i] = info
        obs = self.flat.encode([obs for obs, _ in (self.raw_successors | starts).values()])
        return obs, reward, terminated | truncated, infos

    def _computes_rewards(self) -> bool:
        return bool(self._envs) and self._envs[0].has_wrapper_attr("compute_reward")

    def close(self) -> None:
        self._batch.close()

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
