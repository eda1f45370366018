"""What both PPO agents do on the host between two rollouts."""

import abc
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from agents.episodes import episode_metrics
from agents.interface import Policy, Snapshot, Trace
from agents.jax_common.seed_map import SeedMap
from agents.jax_ppo import heads
from agents.jax_ppo.binding import bind, choose_update
from agents.jax_ppo.iteration import Inputs, IterationReport, RunnerState
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.policy import SamplingPolicy, with_policy
from agents.jax_ppo.update import TrainState
from shaping.core.contract import Metrics, Shaper, Streams, Transition
from shaping.core.discounting import at_discount, grown
from shaping.memory import growth
from shaping.runtime.bonus_scale import BonusScaleMonitor
from shaping.runtime.bound_shaper import BoundShaper, check_finite
from shaping.runtime.stateful_shaper import SPOILED
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding

# The new runs, a report for each, their reward streams, and the transitions if a service wants them
Outcome = tuple[RunnerState, list[IterationReport], Streams, Transition | None]


class BasePPO(abc.ABC):
    """An ``Agent`` that lacks only the environments. A shaper with a service allows one seed.

    ``_runs`` holds every seed's state. No program overwrites it, and it is replaced only when a
    whole iteration has succeeded, so a run can be saved whatever interrupts it.
    """

    _runs: RunnerState
    _trace: Trace

    def __init__(
        self,
        model: PolicyModel,
        encoding: Encoding,
        shaper: Shaper,
        task_weight: float,
        seeds: Sequence[int],
    ) -> None:
        assert len(seeds) == 1 or not shaper.traits().has_service
        self.steps, self.observation_space, self._prepared = 0, encoding.space, False
        self._model, self._encoding, self._seed_map = model, encoding, SeedMap(len(seeds))
        self._bound = [bind(shaper, model, task_weight) for _ in seeds]
        self._method = self._bound[0].method
        if (gamma := self._grown_gamma(1)) is not None:
            at_discount(self._method, gamma)  # a refusal should come before the run starts
        self._update = choose_update(self._method, model)
        self._inputs = self._seed_map.share(Inputs(None, self._method, np.float32(task_weight)))
        self._room = growth.Room(model.settings.num_envs)
        gamma, non_episodic = model.settings.gamma, heads.non_episodic(model.settings)
        warned: set[tuple[str, str]] = set()
        self._scales = [BonusScaleMonitor(self._method, gamma, non_episodic, warned) for _ in seeds]

    @abc.abstractmethod
    def _collect_and_learn(self, inputs: Inputs) -> Outcome:
        """Collect a rollout, set ``_trace``, and call ``learn_from_rollout``."""

    @abc.abstractmethod
    def _restored(self, run: RunnerState, archive: Archive, bound: BoundShaper) -> RunnerState: ...

    @property
    def learner(self) -> TrainState:
        """The weights and the optimiser's state. Others may take their place between rollouts."""
        return self._runs.learner

    @learner.setter
    def learner(self, learner: TrainState) -> None:
        self._runs = self._runs._replace(learner=learner)

    def reweigh(self, shaper: Shaper, task_weight: float) -> None:
        """Go on with the same reward, but for its numbers."""
        numbers = self._seed_map.share((shaper, np.float32(task_weight)))
        self._inputs = self._inputs._replace(shaper=numbers[0], task_weight=numbers[1])

    def prepare(self) -> None:
        if not self._prepared and self._method.traits().has_service:
            state = self._bound[0].service.prepare(self._runs.shaper)
            self._runs, self._prepared = self._runs._replace(shaper=state), True
            self._room.forget()

    def iterate(self, total_steps: int) -> list[Metrics]:
        self.prepare()
        size, length = self._model.settings.batch_size, self._model.settings.rollout_steps
        inputs = self._inputs._replace(
            iteration=np.uint32(self.steps // size), progress=np.float32(self.steps / total_steps)
        )
        if (gamma := self._grown_gamma(total_steps)) is not None:
            own = at_discount(self._method, gamma), heads.discounts(self._model.settings, gamma)
            shaper, discounts = self._seed_map.share(own)
            inputs = inputs._replace(shaper=shaper, discounts=discounts)
        self._runs = self._runs._replace(shaper=self._room.reserve(self._runs.shaper, 2 * length))
        runs, reports, streams, transitions = self._collect_and_learn(inputs)
        rows = [self._checked_row(i, report, streams, inputs) for i, report in enumerate(reports)]
        if self._method.traits().has_service:
            del streams["task"]
            service = self._bound[0].service
            state, served = service.exchange(runs.shaper, *jax.device_get((transitions, streams)))
            runs = runs._replace(shaper=state)
            reports[0].shaper.update(served)
        for bound, report, row in zip(self._bound, reports, rows, strict=True):
            metrics = bound.check_metrics(report.shaper, self.steps + size)
            row |= {f"shaping/{name}": value for name, value in metrics.items()}
            row |= {} if gamma is None else {"gamma": gamma}
        self._runs, self.steps = runs, self.steps + size
        for monitor, report in zip(self._scales, reports, strict=True):
            monitor.add(*report.bonus_scale)
        return rows

    def traces(self) -> list[Trace]:
        return self._seed_map.unstack(self._trace)

    def start_from(self, archive: Archive) -> None:
        runs = [run._replace(learner=with_policy(run.learner, archive)) for run in self._each_run()]
        self._runs = self._seed_map.stack(runs)

    def snapshots(self) -> list[Snapshot]:
        steps = {"steps": self.steps}
        return [
            Snapshot(self._stored(run), steps | {"shaper": bound.document() | steps})
            for bound, run in zip(self._bound, self._each_run(), strict=True)
        ]

    def restore(self, archives: Sequence[Archive]) -> None:
        each = zip(self._each_run(), archives, self._bound, strict=True)
        runs = [self._restored(*parts) for parts in each]
        states = growth.alike([run.shaper for run in runs])
        runs = [run._replace(shaper=state) for run, state in zip(runs, states, strict=True)]
        self._room.forget()
        self._runs, self.steps = self._seed_map.stack(runs), archives[0].document["steps"]

    def policies(self) -> list[Policy]:
        weights = self._seed_map.unstack(self._runs.learner.weights)
        return [SamplingPolicy(self._model, self._encoding, own) for own in weights]

    def summaries(self) -> list[dict[str, Any]]:
        return [bound.summary() for bound in self._bound]

    def close(self) -> None:
        for bound in self._bound:
            bound.close()

    def _grown_gamma(self, total_steps: int) -> float | None:
        if (settings := self._model.settings).initial_gamma is None:
            return None
        progress = self.steps / (settings.gamma_steps or total_steps)
        return grown(settings.initial_gamma, settings.gamma, progress)

    def _stored(self, run: RunnerState) -> dict[str, Tree]:
        return {"learner": run.learner, "shaper": run.shaper.shared}

    def _checked_row(
        self, index: int, report: IterationReport, streams: Streams, inputs: Inputs
    ) -> Metrics:
        """Return one run's metrics, or raise an error that names what is not finite."""
        bound, after = self._bound[index], self.steps + self._model.settings.batch_size
        if not report.usable:
            own, bound.steps = self._seed_map.unstack(streams)[index], self.steps
            bound.check_rewards({"task": own.pop("task")} | own)
        losses = {name: float(value) for name, value in report.learner.items()}
        for name in ("ppo/policy_loss", "ppo/value_loss", *losses):  # name a loss, if one failed
            check_finite(f"The agent's {name}", losses[name], after)
        if not report.usable:
            bound.check_metrics(report.shaper, after)
            raise ShapingError(SPOILED.format("update", after))
        return episode_metrics(int(report.episodes), report.episode_means) | losses

    def _each_run(self) -> list[RunnerState]:
        return self._seed_map.unstack(self._runs)
