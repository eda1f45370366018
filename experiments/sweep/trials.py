"""A worker's side of a sweep: it trains a few trials, a span of their steps at a time."""

import collections
import contextlib
import dataclasses
import json
import math
import statistics
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
from gymnasium import Space

from agents.interface import Trace
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.vmapped_runs import Hyperparameters, VmappedRuns, without_numbers
from experiments.cli import jax_setup
from experiments.diagnosis.exploration import Exploration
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


class Explored(NamedTuple):
    """A trial's mean coverage, and whether its task has paid on any seed."""

    coverage: float
    task_paid: bool


# A mean over the seeds of the objective, or None if a seed has none yet.
Result: TypeAlias = float | Failure | None
Members: TypeAlias = dict[int, tuple[ResolvedConfig, Hyperparameters]]  # by trial number


class Runs(Protocol):
    """One run for each seed of each of some trials. Lists go by trial, and then by seed."""

    observation_space: Space[Any]

    @property
    def steps(self) -> int: ...

    def iterate(self, total_steps: int) -> list[Metrics]: ...

    def traces(self) -> list[Trace]: ...

    def evaluate(self, episodes: int) -> list[float]: ...


class Agents:
    """The ``Runs`` of one trial that cannot be vmapped."""

    def __init__(
        self, config: ResolvedConfig, seeds: Sequence[int], stack: contextlib.ExitStack
    ) -> None:
        self._config, self._seeds = config, seeds
        self._agents = [
            stack.enter_context(contextlib.closing(config.start_agent([seed]))) for seed in seeds
        ]
        for agent in self._agents:
            agent.prepare()
        self.observation_space = self._agents[0].observation_space

    @property
    def steps(self) -> int:
        return self._agents[0].steps

    def iterate(self, total_steps: int) -> list[Metrics]:
        return [agent.iterate(total_steps)[0] for agent in self._agents]

    def traces(self) -> list[Trace]:
        return [agent.traces()[0] for agent in self._agents]

    def evaluate(self, episodes: int) -> list[float]:
        return [
            summaries.evaluate(self._config, seed, agent.policies()[0], shown=False)["task_return"]
            for seed, agent in zip(self._seeds, self._agents, strict=True)
        ]


class Group:
    """Trials that train together, by their numbers in the study."""

    def __init__(
        self, trials: Sequence[int], seeds: int, config: ResolvedConfig, runs: Runs
    ) -> None:
        self.trials, self._runs, self._config = trials, runs, config.config
        self._latest: list[float | None] = [None] * (len(trials) * seeds)
        self._ended: list[list[tuple[float, int]]] = [[] for _ in self._latest]
        self._seeds, self._gamma = seeds, config.agent_settings.gamma
        space, steps = runs.observation_space, config.settings.steps
        self._explorations = [Exploration(space, steps) for _ in self._latest]

    def advance(self, span: int, by_coverage: bool) -> dict[int, Result]:
        """Train to the end of ``span``, and return the task's return or the coverage.

        A seed keeps its last mean until it has ended as many episodes as it has environments,
        since successes may end long before the time limit ends any failure.
        """
        total, enough = self._config["steps"], self._config["agent"]["num_envs"]
        failures: dict[int, Result] = {}
        while self._runs.steps * SPANS < total * (span + 1) and len(failures) < len(self.trials):
            before, rows = self._runs.steps, self._runs.iterate(total)
            for run, (row, trace) in enumerate(zip(rows, self._runs.traces(), strict=True)):
                if failure := _attempt(_check, row, self._runs.steps):
                    failures.setdefault(self.trials[run // self._seeds], failure)
                else:
                    self._explorations[run].add(before, trace, row)
                if row["episodes"]:
                    self._ended[run].append((row["episode/task_return"], row["episodes"]))
        for run, rollouts in enumerate(self._ended):
            is_last_chance = span == SPANS - 1 and self._latest[run] is None
            if sum(episodes for _, episodes in rollouts) >= (1 if is_last_chance else enough):
                self._latest[run] = statistics.fmean(*zip(*rollouts, strict=True))
                rollouts.clear()
        coverages = [each.coverage.count for each in self._explorations]
        return self._means(coverages if by_coverage else self._latest) | failures

    def explored(self) -> dict[int, Explored]:
        coverages = self._means([each.coverage.count for each in self._explorations])
        paid = self._means([each.has_paid(self._gamma) for each in self._explorations])
        return {trial: Explored(coverages[trial], bool(paid[trial])) for trial in self.trials}

    def evaluate(self) -> dict[int, Result]:
        return self._means(self._runs.evaluate(self._config["eval_episodes"]))

    def _means(self, by_run: Sequence[Any]) -> dict[int, Any]:
        each = (by_run[i : i + self._seeds] for i in range(0, len(by_run), self._seeds))
        means = (None if None in own else sum(own) / len(own) for own in each)
        return dict(zip(self.trials, means, strict=True))


# A worker's state between the calls of one batch, and the programs that outlive those.
_groups: list[Group] = []
_open = contextlib.ExitStack()
_programs: dict[Hashable, VmappedRuns] = {}


def begin(trials: Mapping[int, Mapping[str, Any]], seeds: Sequence[int]) -> dict[int, Result]:
    """Set up the trials, and return the failures. Those that differ only in numbers are vmapped."""
    jax_setup.configure()
    # Trials are meant to be extreme. The winner's own run gives its warnings.
    _open.enter_context(warnings.catch_warnings(action="ignore"))
    alike: dict[Hashable, Members] = collections.defaultdict(dict)

    def add(trial: int) -> None:
        config = pretraining.with_models(run_config.resolve(run_config.compose(trials[trial])))
        if config.shares_a_program and _ppo(config).initial_gamma is None:
            settings, weight = _ppo(config), config.settings.task_weight
            numbers = _program(config, (), 1).numbers(settings, config.shaper, weight)
            alike[_program_key(config), jax.tree.structure(numbers)][trial] = config, numbers
        else:
            _groups.append(Group([trial], len(seeds), config, Agents(config, seeds, _open)))

    def map_over(kind: Hashable, members: Members) -> None:
        config = next(iter(members.values()))[0]
        program = _program(config, kind, len(members) * len(seeds))
        program.start([(numbers, seed) for _, numbers in members.values() for seed in seeds])
        _groups.append(Group(list(members), len(seeds), config, program))

    failures = {trial: _attempt(add, trial) for trial in trials}
    for kind, members in alike.items():
        failures |= dict.fromkeys(members, _attempt(map_over, kind, members))
    return {trial: failure for trial, failure in failures.items() if failure}


def advance(running: Collection[int], span: int, by_coverage: bool) -> dict[int, Result]:
    return _for_each(running, lambda group: group.advance(span, by_coverage))


def explored() -> dict[int, Explored]:
    return {trial: own for group in _groups for trial, own in group.explored().items()}


def evaluate(running: Collection[int]) -> dict[int, Result]:
    return _for_each(running, Group.evaluate)


def end() -> None:
    _groups.clear()
    _open.close()


def _for_each(running: Collection[int], work: Callable[[Group], Any]) -> dict[int, Result]:
    results: dict[int, Result] = {}
    for group in _groups:
        if set(group.trials) & set(running):
            done = _attempt(work, group)
            results |= dict.fromkeys(group.trials, done) if isinstance(done, Failure) else done
    for trial, result in results.items():
        if isinstance(result, float) and not math.isfinite(result):
            results[trial] = Failure(f"The task's return is {result}. Check its rewards.")
    return {trial: results[trial] for trial in running}


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # this runs the user's code, and one trial must not end the sweep
        return Failure(describe(error))


def _check(row: Metrics, steps: int) -> None:
    for name in row:
        if name.startswith(("reward/", "ppo/")) and not math.isfinite(row[name]):
            check_finite(f"The agent's {name}", row[name], steps)


def _ppo(config: ResolvedConfig) -> PPOSettings:
    assert isinstance(config.agent_settings, PPOSettings)
    return config.agent_settings


def _program_key(config: ResolvedConfig) -> Hashable:
    return json.dumps(config.config["env"]), repr(without_numbers(_ppo(config)))


def _program(config: ResolvedConfig, kind: Hashable, size: int) -> VmappedRuns:
    """Return the program for ``size`` runs of one ``kind``. The least recently used is dropped."""
    assert config.task.compiled
    if not (program := _programs.pop(key := (_program_key(config), kind, size), None)):
        env = config.task.compiled.make()
        program = VmappedRuns(_ppo(config), env, config.task.encoding(env.observation_space), size)
    _programs[key] = program
    if len(_programs) > KEPT_PROGRAMS:
        del _programs[next(iter(_programs))]
    return program
