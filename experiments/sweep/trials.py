"""A worker's side of a sweep: it trains a few trials, a span of their steps at a time."""

import collections
import contextlib
import dataclasses
import json
import math
import statistics
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import jax

from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.vmapped_runs import Hyperparameters, VmappedRuns, without_numbers
from experiments.cli import jax_setup
from experiments.runs import run_config
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import pretraining, summaries
from experiments.workers.worker import describe
from shaping.core.contract import Metrics
from shaping.runtime.bound_shaper import check_finite

SPANS = 10
KEPT_PROGRAMS = 8


@dataclasses.dataclass(frozen=True)
class Failure:
    cause: str


# A mean over the seeds of the task's return, or None if a seed has none yet.
Result: TypeAlias = float | Failure | None


class Runs(Protocol):
    """One run for each seed of each of some trials. Lists go by trial, and then by seed."""

    @property
    def steps(self) -> int: ...

    def iterate(self, total_steps: int) -> list[Metrics]: ...

    def evaluate(self, episodes: int) -> list[float]: ...


class Agents:
    """The ``Runs`` of one trial that no ``VmappedRuns`` can hold."""

    def __init__(
        self, plan: ResolvedConfig, seeds: Sequence[int], stack: contextlib.ExitStack
    ) -> None:
        self._plan, self._seeds = plan, seeds
        self._agents = [
            stack.enter_context(contextlib.closing(plan.start_agent([seed]))) for seed in seeds
        ]
        for agent in self._agents:
            agent.prepare()

    @property
    def steps(self) -> int:
        return self._agents[0].steps

    def iterate(self, total_steps: int) -> list[Metrics]:
        return [agent.iterate(total_steps)[0] for agent in self._agents]

    def evaluate(self, episodes: int) -> list[float]:
        return [
            summaries.evaluate(self._plan, seed, agent.policies()[0], shown=False)["task_return"]
            for seed, agent in zip(self._seeds, self._agents, strict=True)
        ]


class Group:
    """Trials that train together, by their numbers in the study."""

    def __init__(self, trials: Sequence[int], seeds: int, plan: ResolvedConfig, runs: Runs) -> None:
        self.trials, self._runs, self._config = trials, runs, plan.config
        self._latest: list[float | None] = [None] * (len(trials) * seeds)
        self._ended: list[list[tuple[float, int]]] = [[] for _ in self._latest]
        self._seeds = seeds

    def advance(self, span: int) -> dict[int, Result]:
        """Train to the end of ``span``.

        A seed keeps its last mean until it has ended as many episodes as it has environments,
        since successes may end long before the time limit ends any failure.
        """
        total, enough = self._config["steps"], self._config["agent"]["num_envs"]
        failures: dict[int, Result] = {}
        while self._runs.steps * SPANS < total * (span + 1) and len(failures) < len(self.trials):
            for lane, row in enumerate(self._runs.iterate(total)):
                if failure := _attempt(_check, row, self._runs.steps):
                    failures.setdefault(self.trials[lane // self._seeds], failure)
                if row["episodes"]:
                    self._ended[lane].append((row["episode/task_return"], row["episodes"]))
        for lane, rollouts in enumerate(self._ended):
            is_last_chance = span == SPANS - 1 and self._latest[lane] is None
            if sum(episodes for _, episodes in rollouts) >= (1 if is_last_chance else enough):
                self._latest[lane] = statistics.fmean(*zip(*rollouts, strict=True))
                rollouts.clear()
        return self._means(self._latest) | failures

    def evaluate(self) -> dict[int, Result]:
        return self._means(self._runs.evaluate(self._config["eval_episodes"]))

    def _means(self, lanes: Sequence[Any]) -> dict[int, Result]:
        each = (lanes[i : i + self._seeds] for i in range(0, len(lanes), self._seeds))
        means = (None if None in own else sum(own) / len(own) for own in each)
        return dict(zip(self.trials, means, strict=True))


# A worker's state between the calls of one batch, and the programs that outlive those.
_groups: list[Group] = []
_open = contextlib.ExitStack()
_programs: dict[Hashable, VmappedRuns] = {}


def begin(trials: Mapping[int, Mapping[str, Any]], seeds: Sequence[int]) -> dict[int, Result]:
    """Set up the ``trials``, and return the failures. Those alike but for numbers are mapped."""
    jax_setup.configure()
    # Trials are meant to be extreme. The winner's own run gives its warnings.
    _open.enter_context(warnings.catch_warnings(action="ignore"))
    alike: dict[Hashable, dict[int, tuple[ResolvedConfig, Hyperparameters]]] = (
        collections.defaultdict(dict)
    )

    def add(trial: int) -> None:
        plan = pretraining.with_models(run_config.resolve(run_config.compose(trials[trial])))
        if plan.shares_a_program:
            settings, weight = _ppo(plan), plan.settings.task_weight
            numbers = _program(plan, (), 1).numbers(settings, plan.shaper, weight)
            alike[_kind(plan), jax.tree.structure(numbers)][trial] = plan, numbers
        else:
            _groups.append(Group([trial], len(seeds), plan, Agents(plan, seeds, _open)))

    def map_over(
        kind: Hashable, members: dict[int, tuple[ResolvedConfig, Hyperparameters]]
    ) -> None:
        plan = next(iter(members.values()))[0]
        program = _program(plan, kind, len(members) * len(seeds))
        program.start([(numbers, seed) for _, numbers in members.values() for seed in seeds])
        _groups.append(Group(list(members), len(seeds), plan, program))

    failures = {trial: _attempt(add, trial) for trial in trials}
    for kind, members in alike.items():
        failures |= dict.fromkeys(members, _attempt(map_over, kind, members))
    return {trial: failure for trial, failure in failures.items() if failure}


def advance(going: Collection[int], span: int) -> dict[int, Result]:
    return _for_each(going, lambda group: group.advance(span))


def evaluate(going: Collection[int]) -> dict[int, Result]:
    return _for_each(going, Group.evaluate)


def end() -> None:
    _groups.clear()
    _open.close()


def _for_each(going: Collection[int], work: Callable[[Group], Any]) -> dict[int, Result]:
    results: dict[int, Result] = {}
    for group in _groups:
        if set(group.trials) & set(going):
            done = _attempt(work, group)
            results |= dict.fromkeys(group.trials, done) if isinstance(done, Failure) else done
    for trial, result in results.items():
        if isinstance(result, float) and not math.isfinite(result):
            results[trial] = Failure(f"The task's return is {result}. Check its rewards.")
    return {trial: results[trial] for trial in going}


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # this runs the user's code, and one trial must not end the sweep
        return Failure(describe(error))


def _check(row: Metrics, steps: int) -> None:
    for name in row:
        if name.startswith(("reward/", "ppo/")) and not math.isfinite(row[name]):
            check_finite(f"The learner's {name}", row[name], steps)


def _ppo(plan: ResolvedConfig) -> PPOSettings:
    assert isinstance(plan.agent_settings, PPOSettings)
    return plan.agent_settings


def _kind(plan: ResolvedConfig) -> Hashable:
    return json.dumps(plan.config["env"]), repr(without_numbers(_ppo(plan)))


def _program(plan: ResolvedConfig, kind: Hashable, size: int) -> VmappedRuns:
    """Return the program for ``size`` runs of one ``kind``. The least recently used is dropped."""
    assert plan.task.compiled
    if not (program := _programs.pop(key := (_kind(plan), kind, size), None)):
        env = plan.task.compiled.make()
        program = VmappedRuns(_ppo(plan), env, plan.task.encoding(env.observation_space), size)
    _programs[key] = program
    if len(_programs) > KEPT_PROGRAMS:
        del _programs[next(iter(_programs))]
    return program
