"""PPO on host environments: collect, shape, update."""

import contextlib
import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from agents.env_pool import Blueprint, Episode, start_pool
from agents.jax_ppo.distributions import to_space
from agents.jax_ppo.host_collector import HostCollector
from agents.jax_ppo.model import Model, Weights
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import init_learner, update
from shaping.contract import Metrics, Shaper, Spec, Tree
from shaping.driver import Driver, check_finite
from shaping.spaces import Encoding
from shaping.storage import Archive

TRAINING_SEEDS = 2**31  # environments are seeded below this; evaluation uses the seeds above


class Policy:
    """A trained policy for one environment, on its raw observations. Actions are sampled."""

    def __init__(self, model: Model, weights: Weights, encoding: Encoding, seed: int = 0) -> None:
        self._network, self._weights, self._encode = model.network, weights, encoding.encode
        self._act = jax.jit(model.act)
        self._draw = jax.jit(functools.partial(model.noise, steps=256, batch=1))
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. A ``seed`` also restarts the sampling of actions."""
        self._carry = self._network.blank_carry(1)
        if seed is not None:
            self._key = jax.random.key(seed)
            self._noise: list[np.ndarray] = []

    def act(self, observation: Any) -> Any:
        if not self._noise:
            self._key, key = jax.random.split(self._key)
            self._noise = list(np.asarray(self._draw(self._weights, key)))
        obs, first = self._encode([observation]), np.zeros(1, bool)
        self._carry, action, _, _ = self._act(
            self._weights, self._carry, obs, first, self._noise.pop()
        )
        actions = to_space(self._network.action_space, np.asarray(action))
        return actions.item() if actions.ndim == 1 else actions[0]


class PPO:
    """The learner, its environments and its shaper.

    Attributes:
        steps: Environment steps learned from.
        shaper: The driver of the shaping method.
    """

    def __init__(
        self,
        settings: PPOSettings,
        blueprint: Blueprint,
        shaper: Shaper,
        task_weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.steps = 0
        self._settings, self._task_weight, self._seed = settings, task_weight, seed
        self._model, self._encoding = _build_model(settings, blueprint)
        init_key, self._key = jax.random.split(jax.random.key(seed))
        self._learner = jax.jit(functools.partial(init_learner, self._model))(init_key)
        self._update = jax.jit(functools.partial(update, self._model))
        spec = Spec(
            self._encoding.space,
            self._model.network.action_space,
            settings.num_envs,
            settings.gamma,
            offers=frozenset({"rollouts", "critic"}),
        )
        with contextlib.ExitStack() as resources:
            self.shaper = Driver(shaper, spec, seed)
            resources.callback(self.shaper.close)
            blueprint = dataclasses.replace(blueprint, features=self.shaper.method.features())
            pool = start_pool(blueprint, settings.num_envs, settings.workers)
            resources.callback(pool.close)
            self._collector = HostCollector(self._model, pool)
            self._start_episodes()
            self._resources = resources.pop_all()

    @staticmethod
    def load_policy(settings: PPOSettings, blueprint: Blueprint, archive: Archive) -> Policy:
        model, encoding = _build_model(settings, blueprint)
        template = jax.eval_shape(functools.partial(init_learner, model), jax.random.key(0))
        return Policy(model, archive.fill({"learner": template})["learner"].weights, encoding)

    def policy(self) -> Policy:
        return Policy(self._model, self._learner.weights, self._encoding)

    def iterate(self, total_steps: int) -> tuple[Metrics, list[Episode]]:
        """Learn from one more rollout; return its metrics and the episodes that it ended."""
        settings = self._settings
        key = jax.random.fold_in(self._key, self.steps // settings.batch_size)
        collect_key, update_key = jax.random.split(key)
        experience, transitions, views, episodes = self._collector.collect(
            self._learner.weights, collect_key, self.steps
        )
        streams = self.shaper.shape(transitions, views, experience.extras)
        limit = settings.task_clip or np.inf
        task = self._task_weight * np.clip(transitions.reward, -limit, limit)
        reward = sum(streams.values(), task)

        progress = self.steps / total_steps
        learner, losses = self._update(self._learner, experience, reward, update_key, progress)
        metrics = {f"ppo/{name}": float(value) for name, value in losses.items()}
        for name in sorted(metrics, key=lambda name: "loss" not in name):
            check_finite(f"The learner's {name}", metrics[name], self.steps + settings.batch_size)
        learned = self.shaper.learn(transitions, streams)
        # Only now, so that after any error above a checkpoint holds the last whole iteration.
        self._learner, self.steps = learner, self.steps + settings.batch_size

        rewards = {"task": transitions.reward, **streams, "total": reward}
        metrics |= {f"reward/{name}": float(stream.mean()) for name, stream in rewards.items()}
        return metrics | {f"shaping/{name}": value for name, value in learned.items()}, episodes

    def snapshot(self) -> tuple[Tree, dict[str, Any]]:
        """Return the arrays and the document of a checkpoint."""
        arrays, document = self.shaper.snapshot()
        return {"learner": self._learner, "shaper": arrays}, {
            "steps": self.steps,
            "shaper": document,
        }

    def restore(self, archive: Archive) -> None:
        """Continue from a checkpoint. Host environments cannot be saved, so episodes start anew."""
        self._learner = archive.fill({"learner": self._learner})["learner"]
        self.steps = archive.document["steps"]
        self.shaper.restore(archive)
        self.shaper.steps = self.steps
        self._start_episodes()

    def close(self) -> None:
        self._resources.close()

    def _start_episodes(self) -> None:
        rng = np.random.default_rng([self._seed, self.steps])
        seeds = rng.integers(TRAINING_SEEDS, size=self._settings.num_envs).tolist()
        self.shaper.reset(np.ones(len(seeds), bool), self._collector.reset(seeds))


def _build_model(settings: PPOSettings, blueprint: Blueprint) -> tuple[Model, Encoding]:
    with blueprint.make() as env:
        encoding = blueprint.encoding(env.observation_space)
        return Model(ActorCritic(encoding.space, env.action_space, settings)), encoding
