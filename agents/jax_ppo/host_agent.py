"""PPO on host environments: Python collects a rollout, and one program learns from it."""

import contextlib
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from agents.episodes import means
from agents.interface import TRAINING_SEEDS, Trace
from agents.jax_common.env_pool import EnvFactory
from agents.jax_common.seed_map import QUICK_TO_COMPILE, QUICK_TO_RUN
from agents.jax_ppo.base_agent import BasePPO, Outcome
from agents.jax_ppo.binding import shaper_spec
from agents.jax_ppo.heads import with_heads
from agents.jax_ppo.host_collector import Collected
from agents.jax_ppo.iteration import Inputs, RunnerState, iteration_keys, learn_from_rollout
from agents.jax_ppo.model import compiled
from agents.jax_ppo.policy import build_model
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.split_collector import start_collector
from agents.jax_ppo.update import init_learner
from shaping.core.contract import Shaper, State
from shaping.core.features import Served
from shaping.memory.growth import Room
from shaping.runtime.bound_shaper import BoundShaper
from shaping.runtime.observations import ObsBatch
from shaping.runtime.rollback import only_if, stays_finite
from shaping.runtime.stateful_shaper import first_state
from shaping.storage.archives import Archive
from shaping.utils.pytree import Array


class HostPPO(BasePPO):
    """Trains one seed. Its environments cannot be saved, so a restored run starts new episodes."""

    _env_steps: int
    _ahead: Collected | None  # the next rollout, if it was collected during an update

    def __init__(
        self,
        settings: PPOSettings,
        factory: EnvFactory,
        shaper: Shaper,
        task_weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        model, encoding = build_model(with_heads(settings, shaper), factory)
        learner = compiled(init_learner, model, **QUICK_TO_COMPILE)(np.uint32(seed))
        super().__init__(model, encoding, shaper, task_weight, [seed])
        self._learn = compiled(learn_from_rollout, model, self._update, **QUICK_TO_RUN)
        state = first_state(self._method, shaper_spec(model, task_weight), np.uint32(seed))
        factory = dataclasses.replace(factory, features=self._method.features())
        self._annotates = any(isinstance(f, Served) for f in jax.tree.leaves(factory.features))
        with contextlib.ExitStack() as resources:
            self._bound[0].start_service(seed)
            resources.callback(super().close)
            self._collector = start_collector(model, factory)
            resources.callback(self._collector.close)
            run = self._with_new_episodes(RunnerState(np.uint32(seed), learner, state), 0)
            self._runs, self._resources = self._seed_map.stack([run]), resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def _collect_and_learn(self, inputs: Inputs) -> Outcome:
        run = self._runs
        if self._env_steps != self.steps:  # the last iteration failed after the environments moved
            run = self._with_new_episodes(run, self.steps)
        self._env_steps = self.steps + self._model.settings.batch_size
        rollout, ended, cells = self._ahead or self._collect(run, self.steps)
        self._trace = Trace.of(rollout.transitions, cells)
        if self._annotates:
            annotated = self._bound[0].service.annotate(rollout.transitions)
            rollout = rollout._replace(annotated=annotated)
        if self._method.traits().has_service:
            state = self._bound[0].service.preview(run.shaper, rollout.transitions)
            self._runs = run = run._replace(shaper=state)  # the old state may have been donated
        if self._model.settings.overlap:
            with ThreadPoolExecutor(1) as thread:  # environments stay in the one that made them
                learning = thread.submit(self._learn, run, rollout, inputs)
                self._ahead = self._collect(run, self._env_steps)
            run, report, streams = learning.result()
        else:
            run, report, streams = self._learn(run, rollout, inputs)
        averages = means(list(ended.values()))
        report = jax.device_get(report)._replace(episodes=len(ended), episode_means=averages)
        return run, [report], streams, rollout.transitions

    def _collect(self, run: RunnerState, steps: int) -> Collected:
        key = _rollout_key(run.seed, np.uint32(steps // self._model.settings.batch_size))
        return self._collector.collect(run.learner.weights, key, steps)

    def _restored(self, run: RunnerState, archive: Archive, bound: BoundShaper) -> RunnerState:
        learner = archive.fill({"learner": run.learner})["learner"]
        run = RunnerState(run.seed, learner, bound.recover(archive, run.shaper))
        return self._with_new_episodes(run, archive.document["steps"])

    def _with_new_episodes(self, run: RunnerState, steps: int) -> RunnerState:
        size, rng = self._model.settings.num_envs, np.random.default_rng([int(run.seed), steps])
        view = self._collector.reset(rng.integers(TRAINING_SEEDS, size=size).tolist())
        self._env_steps, self._ahead = steps, None
        self._room.forget()
        state = Room(size).reserve(run.shaper, 1)
        return run._replace(shaper=_reset(self._method, state, np.ones(size, bool), view))


@jax.jit
def _rollout_key(seed: Array, iteration: Array) -> jax.Array:
    return iteration_keys(seed, iteration)[0]


@jax.jit
def _reset(shaper: Shaper, state: State, mask: jax.Array, view: ObsBatch) -> State:
    """Start episodes, but keep an observation that is not finite out of the saved state."""
    new = shaper.reset(state, mask, *view)
    finite = stays_finite(new.shared, state.shared)
    return new.replace(shared=only_if(finite, new.shared, state.shared))
