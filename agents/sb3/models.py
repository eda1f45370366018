"""Building a stable-baselines3 model, and playing its policy."""

import os
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_wrapper

from agents.sb3.learner_env import LearnerEnv, to_task
from agents.sb3.settings import SB3Settings
from shaping.sb3.instructed import instructed_policy, reads_missions
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.spaces import Encoding
from shaping.wrappers.sb3_vector import ShapedVecEnv


def build(settings: SB3Settings, envs: Any, seed: int | None, **changes: Any) -> Any:
    space, arguments = envs.observation_space, settings.arguments | changes
    inputs = "Cnn" if is_image_space(space) else "Mlp"
    inputs = "MultiInput" if isinstance(space, spaces.Dict) else inputs
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    has_images = any(map(is_image_space, parts))
    if not has_images and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)  # more only slow small networks, a hundredfold on a busy machine
    memory = "Lstm" if settings.name == "sb3_recurrent_ppo" else ""
    arguments["policy_kwargs"] = instructed_policy(envs) if reads_missions(envs) else {}
    if settings.values["hidden"] is not None:
        arguments["policy_kwargs"]["net_arch"] = settings.values["hidden"]
    if settings.off_policy:
        arguments["n_steps"] = 1  # our replay buffer takes it instead
    if settings.her:
        arguments["replay_buffer_class"] = HerReplayBuffer
    if noise := settings.values.get("action_noise"):
        zero = np.zeros(envs.action_space.shape)
        arguments["action_noise"] = NormalActionNoise(zero, zero + noise)
    if settings.name == "sb3_maskable_ppo" and not envs.has_attr("action_masks"):
        raise ShapingError("This environment has no action_masks(). Use agent=sb3_ppo.")
    guaranteed = isinstance(envs, ShapedVecEnv) and envs.step_shaper.requirements.has_guarantee
    envs = LearnerEnv(envs)
    if settings.values["normalize"]:  # of observations, only where they are plain measurements
        measured = isinstance(envs.encoding.space, spaces.Box) and inputs == "Mlp"
        measured |= settings.her and not has_images and {*map(type, parts)} == {spaces.Box}
        limit = np.inf if guaranteed else 10.0  # clipping would void the guarantee
        scaled = {"norm_obs": measured, "norm_reward": not settings.her}  # HER has other returns
        envs = VecNormalize(envs, **scaled, clip_reward=limit, gamma=settings.gamma)
    try:
        model = settings.algorithm(f"{inputs}{memory}Policy", envs, seed=seed, **arguments)
    except (AssertionError, ValueError, RuntimeError, MemoryError) as error:
        raise ShapingError(
            f"{settings.name} cannot train this task. {first_line(error)}. "
            "Choose another agent, or other settings."
        ) from error
    model.set_logger(Logger(None, []))
    return model


class ModelPolicy:
    """A policy for one environment, on its raw observations.

    Stochastic policies sample. DQN's is greedy, and TD3's has no noise.
    """

    def __init__(self, settings: SB3Settings, model: Any, encoding: Encoding) -> None:
        self._policy, self._encoding = model.policy.to("cpu"), encoding  # whose sampling we seed
        self._normalizer = model.get_vec_normalize_env()
        self._actions = unwrap_vec_wrapper(model.get_env(), LearnerEnv).task_actions
        self._deterministic = settings.name in ("sb3_dqn", "sb3_td3")
        self.takes_masks = settings.name == "sb3_maskable_ppo"
        self.has_memory = settings.name == "sb3_recurrent_ppo"
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        self._memory = None
        if seed is not None:
            self._random = torch.Generator().manual_seed(seed).get_state()

    def act(self, observation: Any, action_masks: Any = None) -> Any:
        masks = {"action_masks": np.asarray(action_masks)} if action_masks is not None else {}
        with torch.random.fork_rng(devices=[]):  # torch samples from its one global stream
            torch.set_rng_state(self._random)
            actions, self._memory = self._policy.predict(
                self._encode(observation),
                self._memory,
                deterministic=self._deterministic,
                **masks,
            )
            self._random = torch.get_rng_state()
        actions = to_task(self._actions, actions)
        return actions.item() if actions.ndim == 1 else actions[0]

    def value(self, observation: Any) -> float:
        policy = self._policy
        obs, _ = policy.obs_to_tensor(self._encode(observation))
        with torch.no_grad():
            if hasattr(policy, "q_net"):
                value = policy.q_net(obs).max()
            elif hasattr(policy, "critic"):
                value = min(policy.critic(obs, policy._predict(obs, deterministic=True)))
            else:
                value = policy.predict_values(obs)
        scale = self._normalizer.unnormalize_reward(np.ones(())) if self._normalizer else 1
        return float(value) * float(scale)

    def _encode(self, observation: Any) -> Any:
        obs = self._encoding.encode([observation])
        return self._normalizer.normalize_obs(obs) if self._normalizer else obs
