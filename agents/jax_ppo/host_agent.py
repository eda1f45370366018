"""PPO on host environments: collect, shape, update."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from agents.bilevel import outer_loop
from agents.bilevel.outer_loop import Batch
from agents.env_pool import Blueprint, start_pool
from agents.episodes import episode_metrics, means
from agents.interface import TRAINING_SEEDS, Policy, Snapshot
from agents.jax_ppo import heads
from agents.jax_ppo.host_collector import HostCollector
from agents.jax_ppo.iteration import checked_losses, extras_of, keys_of, shaper_spec
from agents.jax_ppo.policy import Actor, SamplingPolicy, build_model, with_policy
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import init_learner
from shaping.balance import Balance, measure
from shaping.contract import Metrics, Shaper
from shaping.driver import Driver
from shaping.storage import Archive


class HostPPO:
    """An ``Agent`` for one seed: the learner, its environments and its shaper."""

    def __init__(
        self,
        settings: PPOSettings,
        blueprint: Blueprint,
        shaper: Shaper,
        task_weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.steps = 0
        settings = heads.with_heads(settings, shaper)
        self._settings, self._task_weight, self._seed = settings, task_weight, np.uint32(seed)
        self._model, self._encoding = build_model(settings, blueprint)
        self._learner = jax.jit(functools.partial(init_learner, self._model))(self._seed)
        self._learn = jax.jit(functools.partial(outer_loop.learn_both, self._model))
        with contextlib.ExitStack() as resources:
            self._shaper = Driver(shaper, shaper_spec(self._model), seed)
            resources.callback(self._shaper.close)
            heads.check_guarantees(settings, self._shaper.method)
            outer_loop.check(self._shaper.method, self._model)
            self._balance = Balance(self._shaper.method, settings.gamma, heads.endless(settings))
            blueprint = dataclasses.replace(blueprint, features=self._shaper.method.features())
            pool = start_pool(blueprint, settings.num_envs, settings.workers)
            resources.callback(pool.close)
            self._collector = HostCollector(self._model, pool)
            self._start_episodes()
            self._resources = resources.pop_all()

    def prepare(self) -> None:
        self._shaper.prepare()

    def iterate(self, total_steps: int) -> list[Metrics]:
        after = self.steps + self._settings.batch_size
        collect_key, update_key = keys_of(self._seed, self.steps // self._settings.batch_size)
        experience, transitions, views, episodes, self._cells = self._collector.collect(
            self._learner.weights, collect_key, self.steps
        )
        streams = {"task": transitions.reward}
        extras = extras_of(self._settings, experience, transitions.reward, self._task_weight)
        streams |= (bonuses := self._shaper.shape(transitions, views, extras))
        method, progress = self._shaper.method, self.steps / total_steps
        batch = Batch(experience, transitions, streams, self._task_weight, update_key, progress)
        # Only an outer loop reads the shaper's state, whose tables would otherwise be copied.
        state = self._shaper.state if outer_loop.member_of(method) else None
        learner, state, losses = self._learn(method, self._learner, state, batch)
        metrics = episode_metrics(len(episodes), means(episodes)) | checked_losses(losses, after)
        self._shaper.state = state or self._shaper.state
        learned = self._shaper.learn(transitions, bonuses)
        self._learner, self.steps = learner, after  # only now that nothing can fail
        paid = bonuses | {"task": extras.task_reward}
        endings = transitions.terminated, transitions.done
        self._balance.add(*measure(paid, *endings, transitions.valid))
        return [metrics | {f"shaping/{name}": value for name, value in learned.items()}]

    def cells(self) -> list[np.ndarray]:
        return [self._cells]

    def start_from(self, archive: Archive) -> None:
        self._learner = with_policy(self._learner, archive)

    def snapshots(self) -> list[Snapshot]:
        arrays = {"learner": self._learner, "shaper": self._shaper.state.shared}
        return [Snapshot(arrays, {"steps": self.steps, "shaper": self._shaper.document()})]

    def restore(self, archives: Sequence[Archive]) -> None:
        """Continue from a checkpoint. Host environments cannot be saved, so episodes start anew."""
        (archive,) = archives
        self._learner = archive.fill({"learner": self._learner})["learner"]
        self._shaper.state = self._shaper.recover(archive, self._shaper.state)
        self._shaper.steps = self.steps = archive.document["steps"]
        self._start_episodes()

    def policies(self) -> list[Policy]:
        return [SamplingPolicy(Actor(self._model, self._encoding), self._learner.weights)]

    def summaries(self) -> list[dict[str, Any]]:
        return [self._shaper.summary()]

    def close(self) -> None:
        self._resources.close()

    def _start_episodes(self) -> None:
        rng = np.random.default_rng([int(self._seed), self.steps])
        seeds = rng.integers(TRAINING_SEEDS, size=self._settings.num_envs).tolist()
        self._shaper.reset(np.ones(len(seeds), bool), self._collector.reset(seeds))
