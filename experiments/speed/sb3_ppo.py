"""stable-baselines3's PPO with our PPO settings."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger


def equivalent_ppo(policy: str, envs: Any, settings: Mapping[str, Any], **network: Any) -> Any:
    model = PPO(
        policy,
        envs,
        learning_rate=settings["learning_rate"],
        n_steps=settings["rollout_steps"],
        batch_size=settings["minibatch_size"],
        n_epochs=settings["epochs"],
        gamma=settings["gamma"],
        gae_lambda=settings["gae_lambda"],
        clip_range=settings["clip"],
        ent_coef=settings["entropy_weight"],
        vf_coef=settings["value_weight"],
        max_grad_norm=settings["max_grad_norm"],
        policy_kwargs=network,
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # or else each call of `learn` makes a folder
    return model
