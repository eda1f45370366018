"""PPO on host environments: collect, shape, update."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.episodes import episode_metrics, means
from agents.interface import TRAINING_SEEDS, Policy, Snapshot
from agents.jax_common.env_pool import EnvFactory, start_pool
from agents.jax_ppo import heads
from agents.jax_ppo.bilevel import outer_loop
from agents.jax_ppo.bilevel.outer_loop import Batch
from agents.jax_ppo.host_collector import HostCollector
from agents.jax_ppo.iteration import checked_losses, extras_of, keys_of, learn, shaper_spec
from agents.jax_ppo.policy import Actor, SamplingPolicy, build_model, with_policy
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.sharing import compiled
from agents.jax_ppo.update import TrainState, init_learner
from shaping.core.contract import Metrics, Shaper, State
from shaping.runtime.bonus_scale import BonusScaleMonitor, measure
from shaping.runtime.stateful_shaper import StatefulShaper, copy_of
from shaping.storage.archives import Archive


class Progress(NamedTuple):
    """A run after its last whole rollout. It is replaced in one piece, whatever interrupts."""

    steps: int
    learner: TrainState
    shaper: State


class HostPPO:
    """An ``Agent`` for one seed: the learner, its environments and its shaper."""

    steps: int
    _whole: Progress
    _cut_short: bool  # whether the environments and the shaper have gone past ``_whole``

    def __init__(
        self,
        settings: PPOSettings,
        blueprint: EnvFactory,
        shaper: Shaper,
        task_weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        settings = heads.with_heads(settings, shaper)
        self._settings, self._task_weight, self._seed = settings, task_weight, np.uint32(seed)
        self._model, self._encoding = build_model(settings, blueprint)
        learner = compiled(init_learner, self._model)(self._seed)
        self._learn = compiled(learn, self._model)
        self._learn_both = compiled(outer_loop.learn_both, self._model)
        with contextlib.ExitStack() as resources:
            self._shaper = StatefulShaper(shaper, shaper_spec(self._model, task_weight), seed)
            resources.callback(self._shaper.close)
            heads.check_guarantees(settings, self._shaper.method)
            outer_loop.check(self._shaper.method, self._model)
            self._balance = BonusScaleMonitor(
                self._shaper.method, settings.gamma, heads.endless(settings)
            )
            blueprint = dataclasses.replace(blueprint, features=self._shaper.method.features())
            pool = start_pool(blueprint, settings.num_envs, settings.workers)
            resources.callback(pool.close)
            self._collector = HostCollector(self._model, pool)
            self._start_episodes(0)
            self._keep(0, learner)
            self._resources = resources.pop_all()

    def prepare(self) -> None:
        self._shaper.prepare()
        self._whole = self._whole._replace(shaper=copy_of(self._shaper.state))

    def iterate(self, total_steps: int) -> list[Metrics]:
        if self._cut_short:
            self._shaper.rewind(self._whole.shaper, self.steps)
            self._start_episodes(self.steps)
        self._cut_short = True
        after, learner = self.steps + self._settings.batch_size, self._whole.learner
        collect_key, update_key = keys_of(self._seed, self.steps // self._settings.batch_size)
        experience, transitions, views, episodes, self._cells = self._collector.collect(
            learner.weights, collect_key, self.steps
        )
        streams = {"task": transitions.reward}
        extras = extras_of(self._settings, experience, transitions.reward, self._task_weight)
        streams |= (bonuses := self._shaper.shape(transitions, views, extras))
        method, progress = self._shaper.method, self.steps / total_steps
        terms, state = (streams, self._task_weight, update_key, progress), self._shaper.state
        if outer_loop.member_of(method):
            batch = Batch(experience, transitions, *terms)
            learner, state, losses = self._learn_both(method, learner, state, batch)
        else:  # without the shaper's state, whose tables would be copied
            learner, losses = self._learn(learner, experience, *terms)
        metrics = episode_metrics(len(episodes), means(episodes)) | checked_losses(losses, after)
        self._shaper.state = state
        learned = self._shaper.learn(transitions, bonuses)
        self._keep(after, learner)
        paid = bonuses | {"task": extras.task_reward}
        endings = transitions.terminated, transitions.done
        self._balance.add(*measure(paid, *endings, transitions.valid))
        return [metrics | {f"shaping/{name}": value for name, value in learned.items()}]

    def cells(self) -> list[np.ndarray]:
        return [self._cells]

    def start_from(self, archive: Archive) -> None:
        self._whole = self._whole._replace(learner=with_policy(self._whole.learner, archive))

    def snapshots(self) -> list[Snapshot]:
        steps, learner, state = self._whole
        document = {"steps": steps, "shaper": self._shaper.document() | {"steps": steps}}
        return [Snapshot({"learner": learner, "shaper": state.shared}, document)]

    def restore(self, archives: Sequence[Archive]) -> None:
        """Continue from a checkpoint. Host environments cannot be saved, so episodes start anew."""
        (archive,) = archives
        learner = archive.fill({"learner": self._whole.learner})["learner"]
        self._shaper.state = self._shaper.recover(archive, self._shaper.state)
        self._shaper.steps = archive.document["steps"]
        self._start_episodes(self._shaper.steps)
        self._keep(self._shaper.steps, learner)

    def policies(self) -> list[Policy]:
        return [SamplingPolicy(Actor(self._model, self._encoding), self._whole.learner.weights)]

    def summaries(self) -> list[dict[str, Any]]:
        return [self._shaper.summary()]

    def close(self) -> None:
        self._resources.close()

    def _start_episodes(self, steps: int) -> None:
        rng = np.random.default_rng([int(self._seed), steps])
        seeds = rng.integers(TRAINING_SEEDS, size=self._settings.num_envs).tolist()
        self._shaper.reset(np.ones(len(seeds), bool), self._collector.reset(seeds))

    def _keep(self, steps: int, learner: TrainState) -> None:
        self._whole, self.steps = Progress(steps, learner, copy_of(self._shaper.state)), steps
        self._cut_short = False
