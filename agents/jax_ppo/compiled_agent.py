"""PPO on compiled environments: the rollout, the shaper and the update are one program."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from agents.episodes import episode_metrics
from agents.interface import Policy, Snapshot
from agents.jax_common.seed_map import SeedMap
from agents.jax_ppo import heads
from agents.jax_ppo.bilevel import outer_loop
from agents.jax_ppo.bilevel.outer_loop import Batch
from agents.jax_ppo.compiled_collector import CollectorState, CompiledCollector, Rollout
from agents.jax_ppo.iteration import (
    FIRST,
    check_observations,
    checked_losses,
    extras_of,
    keys_of,
    read_by_learner,
    shaper_spec,
)
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.policy import Actor, SamplingPolicy, with_policy
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.sharing import compiled
from agents.jax_ppo.update import TrainState, init_learner
from shaping.core.contract import Metrics, Shaper, State, Streams, Transition
from shaping.core.jax_env import JaxEnv
from shaping.memory import growth
from shaping.runtime import bonus_scale
from shaping.runtime.checked_env import checked
from shaping.runtime.rollback import all_finite, stays_finite
from shaping.runtime.stateful_shaper import (
    SPOILED,
    first_state,
    rewards_are_usable,
    shape_rollout,
    update_shaper,
)
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array
from shaping.utils.spaces import Encoding


class RunnerState(NamedTuple):
    """All that one run is between two rollouts."""

    seed: Array
    learner: TrainState
    shaper: State
    running: CollectorState


class Inputs(NamedTuple):
    """What all runs share. None of it is compiled in, so one program serves any values."""

    env: JaxEnv
    shaper: Shaper
    task_weight: Array
    iteration: Array = np.uint32(0)
    progress: Array = np.float32(0)


class IterationReport(NamedTuple):
    """What the host logs of one rollout.

    Attributes:
        sound: Whether its observations, its rewards and the shaper's new state were all usable.
    """

    sound: Array
    episodes: Array
    episode_means: Metrics
    learner: Metrics
    shaper: Metrics
    balance: tuple[bonus_scale.Tally, bonus_scale.Peaks]


def start(model: PolicyModel, encoding: Encoding, seed: Array, inputs: Inputs) -> RunnerState:
    shaper, spec = inputs.shaper, shaper_spec(model)
    collector = CompiledCollector(model, inputs.env, encoding, shaper.features())
    key = jax.random.fold_in(jax.random.key(seed), 2**31)
    running = collector.reset(jax.random.split(key, spec.num_envs))
    state = shaper.reset(first_state(shaper, spec, seed), running.length == 0, *running.view)
    return RunnerState(seed, init_learner(model, seed), state, running)


def collect(
    model: PolicyModel, encoding: Encoding, training: RunnerState, inputs: Inputs
) -> tuple[CollectorState, Rollout]:
    collector = CompiledCollector(model, inputs.env, encoding, inputs.shaper.features())
    key = keys_of(training.seed, inputs.iteration)[0]
    return collector.collect(training.learner.weights, training.running, key)


def iterate(
    model: PolicyModel, encoding: Encoding, training: RunnerState, inputs: Inputs
) -> tuple[RunnerState, IterationReport, Streams, Transition | None, jax.Array]:
    """Learn from one more rollout. Return its transitions only for a service, and its cells."""
    (seed, learner, state, _), shaper = training, inputs.shaper
    update_key = keys_of(seed, inputs.iteration)[1]
    running, collected = collect(model, encoding, training, inputs)
    experience, rollout, views, episodes, cells = collected
    extras = extras_of(model.network.settings, experience, rollout.reward, inputs.task_weight)
    state, bonuses = shape_rollout(shaper, state, rollout, views, extras)
    streams = {"task": rollout.reward} | bonuses
    batch = experience, rollout, streams, inputs.task_weight, update_key, inputs.progress
    learner, state, losses = outer_loop.learn_both(model, shaper, learner, state, Batch(*batch))
    steps = (inputs.iteration + 1) * np.uint32(model.network.settings.batch_size)
    state, learned = update_shaper(shaper, state, rollout, seed, steps)
    averages = jax.tree.map(lambda x: jnp.mean(x, where=rollout.done), episodes)
    paid = bonuses | {"task": extras.task_reward}
    weighed = bonus_scale.measure(paid, rollout.terminated, rollout.done, rollout.valid)
    learned |= shaper.diagnostics(state)
    seen = rollout.obs, read_by_learner(rollout.next_obs, rollout.terminated), running.view.obs
    sound = all_finite(seen) & rewards_are_usable(rollout, bonuses)
    sound &= stays_finite(state.shared, training.shaper.shared)
    report = IterationReport(sound, rollout.done.sum(), averages, losses, learned, weighed)
    served = rollout if shaper.traits().has_service else None
    return RunnerState(seed, learner, state, running), report, streams, served, cells


class CompiledPPO:
    """An ``Agent`` for any number of seeds, which returns to the host after each rollout.

    A shaper with a service takes one seed.
    """

    def __init__(
        self,
        settings: PPOSettings,
        env: JaxEnv,
        encoding: Encoding,
        shaper: Shaper,
        task_weight: float = 1.0,
        seeds: Sequence[int] = (0,),
    ) -> None:
        assert len(seeds) == 1 or not shaper.traits().has_service
        self.steps = 0
        self._batch_size, self._seed_numbers = settings.batch_size, seeds
        settings = heads.with_heads(settings, shaper)
        model = PolicyModel(ActorCritic(encoding.space, env.action_space, settings))
        self._actor = Actor(model, encoding)
        self._bound = [outer_loop.fit(shaper, model, task_weight) for _ in seeds]
        method, endless = self._bound[0].method, heads.endless(settings)
        said: set[tuple[str, str]] = set()
        self._balance = [
            bonus_scale.BonusScaleMonitor(method, settings.gamma, endless, said) for _ in seeds
        ]
        self._seeds = SeedMap(len(seeds))
        inputs = Inputs(checked(env), method, np.float32(task_weight))
        begin = compiled(start, model, encoding)
        self._training = self._seeds.stack([begin(np.uint32(seed), inputs) for seed in seeds])
        self._inputs = self._seeds.share(inputs)
        # Nothing is overwritten, so that a run can be saved as it stood, whatever interrupts it.
        one = compiled(iterate, model, encoding)
        self._iterate = self._seeds.compile(one, donate=False) if seeds[1:] else one
        self._collect = compiled(collect, model, encoding)
        self._room, self._calls = growth.Room(settings.num_envs), 2 * settings.rollout_steps
        for bound, seed in zip(self._bound, seeds, strict=True):
            bound.start_service(seed)

    def prepare(self) -> None:
        if self._bound[0].method.traits().has_service:
            state = self._bound[0].service.prepare(self._training.shaper)
            self._training = self._training._replace(shaper=state)

    def iterate(self, total_steps: int) -> list[Metrics]:
        after = self.steps + self._batch_size
        inputs = self._inputs._replace(
            iteration=np.uint32(self.steps // self._batch_size),
            progress=np.float32(self.steps / total_steps),
        )
        roomy = self._room.reserve(self._training.shaper, self._calls)
        self._training = self._training._replace(shaper=roomy)
        training, reported, streams, rollout, self._cells = self._iterate(self._training, inputs)
        reports = self._seeds.unstack(reported)
        rows = [self._checked_row(i, report, streams, inputs) for i, report in enumerate(reports)]
        if rollout is not None:
            del streams["task"]
            service = self._bound[0].service
            state, served = service.exchange(training.shaper, *jax.device_get((rollout, streams)))
            training = training._replace(shaper=state)
            reports[0].shaper.update(served)
        for bound, report, row in zip(self._bound, reports, rows, strict=True):
            metrics = bound.check_metrics(report.shaper, after)
            row |= {f"shaping/{name}": value for name, value in metrics.items()}
        self._training, self.steps = training, after
        for own, report in zip(self._balance, reports, strict=True):
            own.add(*report.balance)
        return rows

    def cells(self) -> list[np.ndarray]:
        return self._seeds.unstack(self._cells)

    def start_from(self, archive: Archive) -> None:
        runs = [run._replace(learner=with_policy(run.learner, archive)) for run in self._each_run()]
        self._training = self._seeds.stack(runs)

    def snapshots(self) -> list[Snapshot]:
        training, progress = self._training, {"steps": self.steps}
        return [
            Snapshot(_stored(run), progress | {"shaper": bound.document() | progress})
            for bound, run in zip(self._bound, self._seeds.unstack(training), strict=True)
        ]

    def restore(self, archives: Sequence[Archive]) -> None:
        """Continue from checkpoints of one step, in the middle of the same episodes."""
        runs = []
        for bound, archive, run in zip(self._bound, archives, self._each_run(), strict=True):
            stored = _with_whole_keys(archive, run).fill(_stored(run))
            state = bound.recover(archive, run.shaper.replace(episodic=stored["episodic"]))
            runs.append(RunnerState(run.seed, stored["learner"], state, stored["running"]))
        states = growth.alike([run.shaper for run in runs])
        runs = [run._replace(shaper=state) for run, state in zip(runs, states, strict=True)]
        self._room.forget()
        self._training, self.steps = self._seeds.stack(runs), archives[0].document["steps"]

    def policies(self) -> list[Policy]:
        weights = self._seeds.unstack(self._training.learner.weights)
        return [SamplingPolicy(self._actor, own) for own in weights]

    def summaries(self) -> list[dict[str, Any]]:
        return [bound.summary() for bound in self._bound]

    def close(self) -> None:
        for bound in self._bound:
            bound.close()

    def _checked_row(
        self, index: int, report: IterationReport, streams: Streams, inputs: Inputs
    ) -> Metrics:
        bound, after = self._bound[index], self.steps + self._batch_size
        try:
            if not report.sound:
                self._check_observations(index, inputs)
                own, bound.steps = self._seeds.unstack(streams)[index], self.steps
                bound.check_rewards({"task": own.pop("task")} | own)
            losses = checked_losses(report.learner, after)
            if not report.sound:
                bound.check_metrics(report.shaper, after)
                raise ShapingError(SPOILED.format("update", after))
        except ShapingError as error:
            raise ShapingError(f"Seed {self._seed_numbers[index]}: {error}") from error
        return episode_metrics(int(report.episodes), report.episode_means) | losses

    def _check_observations(self, index: int, inputs: Inputs) -> None:
        """Play a seed's rollout again, to name the first observation that is not finite."""
        _, played = jax.device_get(self._collect(self._each_run()[index], jax.device_get(inputs)))
        rollout = played.transitions
        successors = read_by_learner(rollout.next_obs, rollout.terminated)
        length, batch = rollout.reward.shape
        check_observations(jax.tree.map(lambda x: x[0], rollout.obs), self.steps, FIRST)
        for t in range(length):
            successor, first = jax.tree.map(lambda x, t=t: x[t], (successors, played.views.obs))
            check_observations(successor, self.steps + t * batch)
            check_observations(first, self.steps + t * batch, FIRST)

    def _each_run(self) -> list[RunnerState]:
        return self._seeds.unstack(self._training)


def _with_whole_keys(archive: Archive, run: RunnerState) -> Archive:
    """Format 1 holds two words of each present state's key, and a lifelong table reads four."""
    arrays = dict(archive.arrays)
    if archive.document.get("format") == 1:
        for path, blank in jax.tree.leaves_with_path({"running": run.running}):
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            if name.endswith("/key") and np.shape(arrays.get(name, ())) == (len(blank), 2):
                arrays[name] = np.tile(arrays[name], blank.shape[-1] // 2)
    return dataclasses.replace(archive, arrays=arrays)


def _stored(training: RunnerState) -> dict[str, Any]:
    return {
        "learner": training.learner,
        "shaper": training.shaper.shared,
        "episodic": training.shaper.episodic,
        "running": training.running,
    }
