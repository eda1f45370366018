"""PPO on compiled environments: the rollout, the shaper and the update are one program."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from agents.interface import Trace
from agents.jax_common.finite import check_first, check_step, without_terminal
from agents.jax_common.seed_map import QUICK_TO_COMPILE, QUICK_TO_RUN
from agents.jax_ppo.base_agent import BasePPO, Outcome
from agents.jax_ppo.binding import shaper_spec
from agents.jax_ppo.compiled_collector import Collected, CompiledCollector
from agents.jax_ppo.heads import with_heads
from agents.jax_ppo.iteration import (
    Inputs,
    IterationReport,
    PolicyUpdate,
    RunnerState,
    iteration_keys,
    learn_from_rollout,
)
from agents.jax_ppo.model import PolicyModel, compiled
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import init_learner
from shaping.core.contract import Metrics, Shaper, Streams, Transition
from shaping.core.jax_env import JaxEnv
from shaping.runtime.bound_shaper import BoundShaper
from shaping.runtime.checked_env import checked
from shaping.runtime.rollback import all_finite
from shaping.runtime.stateful_shaper import first_state
from shaping.storage.archives import Archive
from shaping.utils.errors import prefixing
from shaping.utils.pytree import Array, Tree
from shaping.utils.spaces import Encoding


def start(model: PolicyModel, encoding: Encoding, seed: Array, inputs: Inputs) -> RunnerState:
    shaper, spec = inputs.shaper, shaper_spec(model)
    collector = CompiledCollector(model, inputs.env, encoding, shaper.features())
    key = jax.random.fold_in(jax.random.key(seed), 2**31)
    running = collector.reset(jax.random.split(key, spec.num_envs))
    state = shaper.reset(first_state(shaper, spec, seed), running.length == 0, *running.view)
    return RunnerState(seed, init_learner(model, seed), state, running)


def collect(model: PolicyModel, encoding: Encoding, run: RunnerState, inputs: Inputs) -> Collected:
    collector = CompiledCollector(model, inputs.env, encoding, inputs.shaper.features())
    key = iteration_keys(run.seed, inputs.iteration)[0]
    return collector.collect(run.learner.weights, run.collector, key)


def iterate(
    model: PolicyModel, encoding: Encoding, update: PolicyUpdate, run: RunnerState, inputs: Inputs
) -> tuple[RunnerState, IterationReport, Streams, Transition | None, Trace]:
    """Collect a rollout and learn from it. Only a service gets the transitions back."""
    running, rollout, episodes, cells = collect(model, encoding, run, inputs)
    run, report, streams = learn_from_rollout(model, update, run, rollout, inputs)
    steps = rollout.transitions
    seen = steps.obs, without_terminal(steps.next_obs, steps.terminated), running.view.obs
    report = report._replace(
        usable=report.usable & all_finite(seen),
        episodes=steps.done.sum(),
        episode_means=jax.tree.map(lambda x: jnp.mean(x, where=steps.done), episodes),
    )
    for_service = steps if inputs.shaper.traits().has_service else None
    return run._replace(collector=running), report, streams, for_service, Trace.of(steps, cells)


class CompiledPPO(BasePPO):
    """Trains any number of seeds at once. A restored run continues the same episodes."""

    def __init__(
        self,
        settings: PPOSettings,
        env: JaxEnv,
        encoding: Encoding,
        shaper: Shaper,
        task_weight: float = 1.0,
        seeds: Sequence[int] = (0,),
    ) -> None:
        network = ActorCritic(encoding.space, env.action_space, with_heads(settings, shaper))
        super().__init__(model := PolicyModel(network), encoding, shaper, task_weight, seeds)
        inputs = Inputs(checked(env), self._method, np.float32(task_weight))
        begin = compiled(start, model, encoding, **QUICK_TO_COMPILE)
        self._runs = self._seed_map.stack([begin(np.uint32(seed), inputs) for seed in seeds])
        self._inputs, self._seeds = self._seed_map.share(inputs), seeds
        one = compiled(iterate, model, encoding, self._update, **{} if seeds[1:] else QUICK_TO_RUN)
        # The state is not donated, since it is what an interrupted or a failed run saves.
        self._iterate = self._seed_map.compile(one, donate=False) if seeds[1:] else one
        for bound, seed in zip(self._bound, seeds, strict=True):
            bound.start_service(seed)

    def _collect_and_learn(self, inputs: Inputs) -> Outcome:
        runs, reports, streams, transitions, self._trace = self._iterate(self._runs, inputs)
        return runs, self._seed_map.unstack(reports), streams, transitions

    def _stored(self, run: RunnerState) -> dict[str, Tree]:
        return super()._stored(run) | {"episodic": run.shaper.episodic, "running": run.collector}

    def _restored(self, run: RunnerState, archive: Archive, bound: BoundShaper) -> RunnerState:
        stored = _with_whole_keys(archive, run).fill(self._stored(run))
        state = bound.recover(archive, run.shaper.replace(episodic=stored["episodic"]))
        return RunnerState(run.seed, stored["learner"], state, stored["running"])

    def _checked_row(
        self, index: int, report: IterationReport, streams: Streams, inputs: Inputs
    ) -> Metrics:
        with prefixing(f"Seed {self._seeds[index]}"):
            if not report.usable:
                self._check_observations(index, inputs)
            return super()._checked_row(index, report, streams, inputs)

    def _check_observations(self, index: int, inputs: Inputs) -> None:
        """Collect a seed's rollout again, to name the first observation that is not finite."""
        again, run = compiled(collect, self._model, self._encoding), self._each_run()[index]
        _, steps, views, _ = jax.device_get(again(run, jax.device_get(inputs))[1])
        check_first(run.collector.view.obs, self.steps)
        for t, terminated in enumerate(steps.terminated):
            successor, view = jax.tree.map(lambda x, t=t: x[t], (steps.next_obs, views.obs))
            check_step(successor, terminated, view, self.steps + t * len(terminated))


def _with_whole_keys(archive: Archive, run: RunnerState) -> Archive:
    """Format 1 stores two words of each current count key, and a lifelong table now reads four."""
    arrays = dict(archive.arrays)
    if archive.document.get("format") == 1:
        for path, blank in jax.tree.leaves_with_path({"running": run.collector}):
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            if name.endswith("/key") and np.shape(arrays.get(name, ())) == (len(blank), 2):
                arrays[name] = np.tile(arrays[name], blank.shape[-1] // 2)
    return dataclasses.replace(archive, arrays=arrays)
